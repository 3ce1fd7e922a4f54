import json
from dataclasses import replace

import pandas as pd
import pytest
import torch

import llm4gcl_core as gcl
from llm4gcl_core.augmentation.classes import read_classes
from llm4gcl_core.encoders.languages import MULTILINGUAL_MODEL
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL
from llm4gcl_core.llm.recorded import NotRecorded
from llm4gcl_core.recipes.asking import Asker
from llm4gcl_core.recipes.classification import Classification, _text_model
from tests import made_up
from tests.server import completion, prompt_of

GRAPH = made_up.graph(300)
TRUTH = dict(zip(GRAPH.ids, [GRAPH.class_names[label] for label in GRAPH.labels], strict=True))


def right(table):
    return table["label"] == table["id"].map(TRUTH)


def number_in(body):
    return int(prompt_of(body).split('"')[1].rsplit("w", 1)[1])


def recording(path, answers):
    lines = [json.dumps({"id": node, "kind": "idr", "answer": a}) for node, a in answers.items()]
    path.write_text("\n".join(lines))
    return gcl.load_llm(f"recorded:{path}")


@pytest.fixture
def classify(tiny_bert):
    return lambda *words, **options: gcl.classify(*words, model=tiny_bert, **options)


@pytest.fixture
def llm(server):
    """Wrong about a fifth of the nodes."""

    def respond(body):
        node = number_in(body)
        return completion(GRAPH.class_names[(node + (node % 5 == 0)) % 3])

    server.respond = respond
    return gcl.load_llm("m", server.url)


def test_a_few_noisy_answers_label_the_graph_better_than_they_are(classify, llm, server):
    table = classify(replace(GRAPH, labels=GRAPH.labels * 0), llm, 0.15)
    assert len(server.requests) == table.attrs["usage"]["requests"] == 45
    assert right(table).mean() > 0.85
    assert table["confidence"][right(table)].mean() > table["confidence"][~right(table)].mean()
    assert table.attrs["accuracy"] is None
    assert table.equals(classify(GRAPH, llm, 0.15))
    assert len(server.requests) == 45


def test_stored_answers_are_used_before_others_are_paid_for(classify, llm, server, tiny_bert):
    Asker(GRAPH, llm).ask(range(20))
    job = Classification(GRAPH, llm, 0.1, model=tiny_bert)
    assert llm.quote(job.requests).requests == 10
    table = job.run()
    assert len(server.requests) == 30
    assert table.equals(classify(GRAPH, llm, 0.1))
    classify(GRAPH, llm, 0.1, seed=1, known={"n0": "animals", "n1": "fruit"})
    assert len(server.requests) == 30

    gcl.llm_labels(GRAPH, llm)
    plans = [Classification(GRAPH, llm, 0.1, s, model=tiny_bert, reuse=False) for s in (0, 1)]
    assert plans[0].asked != plans[1].asked


def test_a_rerun_asks_about_the_same_nodes_where_texts_repeat(server):
    twins = replace(GRAPH, texts=GRAPH.texts[:150] * 2)
    asker = Asker(twins, gcl.load_llm("m", server.url))
    order = [node for first in range(150) for node in (first + 150, first)]
    asker.ask([140, 141])
    chosen = asker.choose(order, 9, known={150}, reuse=True)
    asker.ask(chosen)
    assert asker.choose(order, 9, known={150}, reuse=True) == chosen


def test_true_labels_need_no_llm_and_bring_an_estimate(classify):
    known = dict(list(TRUTH.items())[:30])
    unnamed = replace(GRAPH, labels=GRAPH.labels * 0 - 1, class_names=[])
    table = classify(unnamed, known=pd.Series(known | {"n40": None}))
    assert table["label"][:30].tolist() == list(known.values())
    low, high = table.attrs["accuracy_interval"]
    assert low < table.attrs["accuracy"] < high
    assert table.attrs["accuracy"] == pytest.approx(100 * right(table)[30:].mean(), abs=8)
    assert len(set(table.attrs["label_next"]) - set(known)) == 3
    assert classify(GRAPH, known=TRUTH).attrs["label_next"] == []


def test_a_node_without_text_follows_its_neighbours(classify, llm, server):
    texts = ["" if node % 4 == 0 else text for node, text in enumerate(GRAPH.texts)]
    apart = torch.isin(GRAPH.pairs, torch.tensor([0, 4, 8])).any(0)
    pairs = torch.cat([GRAPH.pairs[:, ~apart], torch.tensor([[4], [8]])], 1)
    table = classify(replace(GRAPH, texts=texts).with_edges(pairs), llm, 1, known={"n4": "tools"})
    assert len(server.requests) == 225
    assert right(table)[::4].mean() > 0.8
    assert table["confidence"][0] < 0.45  # it has no neighbour either
    assert table["label"][8] == "tools"


@pytest.mark.parametrize("budget", [0.001, 0.005, 0.01])
def test_a_tiny_budget_keeps_every_class(classify, server, budget):
    server.respond = lambda body: completion("fruit")
    classes = [*GRAPH.class_names, "A", "B"]
    table = classify(GRAPH, gcl.load_llm("m", server.url), budget, classes=classes)
    assert set(table["label"]) == set(classes)


def test_answers_that_are_off_the_list_mean_none(classify, tmp_path):
    llm, options = recording(tmp_path / "a.jsonl", TRUTH), {"classes": ["animals", "fruit"]}
    with pytest.raises(gcl.RunError, match="unusable"):
        classify(GRAPH, llm, 0.2, **options)
    table = classify(GRAPH, llm, 0.2, allow_none=True, **options)
    left = table["label"].isna().groupby(table["id"].map(TRUTH)).mean()
    assert left["tools"] > 0.6 > 0.15 > left[["animals", "fruit"]].max()


def test_a_recording_of_some_nodes(classify, tmp_path):
    llm = recording(tmp_path / "a.jsonl", dict(list(TRUTH.items())[:40]) | {"n0": "a plant"})
    assert classify(GRAPH, llm, 0.5).attrs["usage"]["requests"] == 40
    alone = gcl.llm_labels(GRAPH, llm)
    assert alone["label"].count() == right(alone).sum() == 39
    with pytest.raises(NotRecorded, match="idr for 1 nodes"):
        classify(GRAPH, recording(tmp_path / "b.jsonl", {"stranger": "fruit"}))
    with pytest.raises(NotRecorded, match="citeseer has gpt-4o"):
        classify(GRAPH, gcl.load_llm("recorded:gpt-4o"))
    with pytest.raises(gcl.InputError, match="neither a file nor a recording"):
        gcl.load_llm("recorded:gpt4o")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 5}, "from 0 to 1"),
        ({"classes": "ab"}, "two or more distinct"),
        ({"classes": ["a", "A"]}, "two or more distinct"),
        ({"known": {"n1": "frut"}}, "Unknown class 'frut'"),
        ({"known": {"m1": "fruit"}}, "no node's id"),
        ({"label_next": 0}, "label_next"),
    ],
)
def test_bad_options(classify, options, message):
    with pytest.raises(gcl.InputError, match=message):
        classify(GRAPH, **options)


@pytest.mark.parametrize(
    ("reply", "first"),
    [
        ("DB", "Databases"),
        ("It is a database paper.", "Databases"),
        ("**Rule\\_Learning**", "Rule Learning"),
        ("Category: 'HCI'.", "Human-Computer Interaction"),
        ('It is "DB" (storage). It cites "agents at work".', "Databases"),
        ("It has agents in it, and the best fit is **Databases**.", "Databases"),
        ("Agents, although 'DB' may fit.", "Agents"),
        ("RL", None),  # two classes have these initials
        ("This is 'Soft_Computing', as far as I can tell.", None),
    ],
)
def test_replies_as_models_write_them(reply, first):
    classes = [
        "Agents", "Databases", "Human-Computer Interaction", "Rule Learning",
        "Reinforcement Learning",
    ]  # fmt: skip
    assert next((classes[label] for label in read_classes(reply, classes)), None) == first


@pytest.mark.parametrize(
    ("dataset", "count", "accuracy"), [("cora", 2068, 68.8), ("citeseer", 2566, 53.6)]
)
def test_glbench_answers_belong_to_their_papers(downloaded, dataset, count, accuracy):
    graph = gcl.load_graph(downloaded(dataset))
    table = gcl.llm_labels(graph, gcl.load_llm("recorded:gpt-4o"))
    hits = (table["label"] == [graph.class_names[label] for label in graph.labels]).sum()
    assert table.attrs["usage"]["requests"] == pytest.approx(count, abs=1)
    assert 100 * hits / count == pytest.approx(accuracy, abs=0.5)


def test_the_default_model_needs_only_the_names(hub):
    hub(DEFAULT_MODEL)
    assert right(gcl.classify(GRAPH)).mean() > 0.9


def test_names_in_another_script_get_a_model_that_reads_them(hub):
    hub(MULTILINGUAL_MODEL)
    assert _text_model(GRAPH, ["животные", "фрукты"], None) == MULTILINGUAL_MODEL


def test_the_labelling_loop_on_the_command_line(command, tiny_bert, tmp_path):
    folder = made_up.folder(tmp_path / "graph", classes=("=a", "b", "c"))
    words = ["classify", folder, "--model", tiny_bert, "--out", tmp_path / "labels.csv"]
    sheet = tmp_path / "next.csv"
    assert "accuracy is unknown" in command(*words, "--worksheet", sheet, "--label-next", 9)

    rows = pd.read_csv(sheet)
    rows["label"] = [("=a", "b", "c")[int(node[1:]) % 3] for node in rows["id"]]
    rows.loc[8, "label"] = ""
    rows.to_csv(sheet, index=False)
    assert "Estimated accuracy" in command(*words, "--known", sheet)
    written = pd.read_csv(tmp_path / "labels.csv", index_col="id")
    assert (written["confidence"][rows["id"]] == 1).tolist() == [True] * 8 + [False]
    assert "No label had to be guessed" in command(*words, "--use-labels")

    with pytest.raises(SystemExit, match="may hold your labels"):
        command(*words, "--worksheet", sheet)
    sheet.write_text("id,label\nn1,b\nx,c\n")
    with pytest.raises(SystemExit, match="line 3: no node has the id 'x'"):
        command(*words, "--known", sheet)
