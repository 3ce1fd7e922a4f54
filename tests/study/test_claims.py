import numpy as np
import pandas as pd
import pytest

import llm4gcl_core as gcl
from llm4gcl_core import study


def rows(*configurations):
    return pd.DataFrame(
        {"dataset": "d", "method": method, "model": model, "val_accuracy": val, "accuracy": test}
        | {"seed": 0, "split": 0, "outcomes": np.arange(1000) < 10 * test}
        for method, model, val, test in configurations
    )


def test_the_best_is_picked_on_validation():
    data = rows(("gbt", "m", 60, 90), ("bgrl", "m", 61, 50))
    score = (study.best(data, "method") - study.worst(data, "method")).by_dataset["d"]
    assert (score.label, score.estimate.value) == ("BGRL − GBT", -40)


def test_each_split_picks_on_its_own_validation_nodes():
    first = rows(("gbt", "m", 90, 10), ("bgrl", "m", 60, 20))
    second = rows(("gbt", "m", 60, 30), ("bgrl", "m", 61, 40)).assign(split=1)
    best = study.best(pd.concat([first, second]), "method")
    assert best.by_dataset["d"].estimate.value == pytest.approx(25)


@pytest.mark.parametrize("summary", [study.best, study.mean, study.table, study.intervals])
def test_a_setting_that_is_not_named_is_not_averaged(summary):
    data = rows(("gbt", "m", 60, 90), ("gbt", "m", 61, 50)).assign(temperature=[0.1, 0.2])
    with pytest.raises(gcl.InputError, match=r"they differ in .*temperature"):
        summary(data, "method")
    assert summary(data, ["method", "temperature"]) is not None


def test_any_metric_can_be_picked_on_and_compared():
    data = pd.DataFrame(
        {"size": size, "seed": seed, "val_loss": size, "f1": 10 * size + seed}
        for size in (1, 2)
        for seed in range(5)
    )
    small, large = (
        pick(data, "size", on="f1", by="val_loss") for pick in (study.worst, study.best)
    )
    gap = (large - small).by_dataset["all"]
    assert (gap.label, gap.estimate.interval) == ("size 2 − size 1", pytest.approx((10, 10)))


def test_one_number_on_each_side_is_no_verdict():
    data = rows(("gbt", "m", 60, 70.1), ("gcn", "m", 50, 70))
    gap = study.mean(data[:1], on="accuracy") - study.mean(data[1:], on="accuracy")
    assert gap.by_dataset["d"].estimate.verdict() == "inconclusive"


def test_a_class_with_a_methods_name_keeps_a_row_of_its_own():
    data = rows(("GraphCL", "m", 60, 10), ("graphcl", "m", 50, 80))
    assert study.table(data, "method")["d"].tolist() == ["10.0", "80.0"]
    assert study.named(data)["Method"].nunique() == 2


def test_nothing_is_compared_with_itself():
    data = rows(("gbt", "m", 60, 90))
    assert not (study.best(data, "method") - study.worst(data, "method")).by_dataset


def test_two_leads_can_be_compared():
    def lead(accuracy):
        data = rows(("gbt", "m", 60, accuracy), ("gcn", "m", 50, 50))
        return study.best(data, "method") - study.worst(data, "method")

    assert (lead(80) - lead(60)).by_dataset["d"].estimate.value == 20


def test_places_go_by_validation_and_leave_out_the_controls():
    data = rows(("gbt", "m", 61, 70), ("bgrl", "m", 60, 80), ("smoothed", "m", 90, 90))
    assert study.table(data, "method", places="method != 'smoothed'").to_numpy().tolist() == [
        ["GBT", "70.0 (1st)"],
        ["BGRL", "80.0 (2nd)"],
        ["Smoothed features", "90.0"],
    ]


def reversal(data):
    return study.varies(data, "model", "method").by_dataset["all"].estimate.verdict()


def test_a_reversal_between_losers_is_no_change_of_the_best():
    scores = {"gbt": (85, 75, 65), "bgrl": (85, 65, 75)}
    data = rows(*((m, n, s, s) for m in scores for n, s in zip("abc", scores[m], strict=True)))
    assert reversal(data) == "contradicted"


@pytest.mark.parametrize(("b", "verdict"), [(80, "supported"), (60, "contradicted")])
def test_the_best_varies_only_if_the_order_reverses(b, verdict):
    data = rows(
        ("gbt", "a", 80, 80), ("gbt", "b", 70, 70), ("bgrl", "a", 70, 70), ("bgrl", "b", b, b)
    )
    assert reversal(data) == verdict
