"""The recipes beside the costly ways that they replace."""

from itertools import product

import pandas as pd

import llm4gcl_core as gcl
from benchmarks.common import report
from llm4gcl_core.augmentation.structure import random_edits
from llm4gcl_core.recipes.embedding import embed_features
from llm4gcl_core.study import Study, Trial, chosen, stages


def _study(datasets: list[str], **parameters: object) -> Study:
    return Study("benchmark", "", {"profile": "standard", "dataset": datasets, **parameters})


def pipelines(datasets: list[str]) -> None:
    """`embed` beside the paper's best pipeline, chosen on validation. Hours on a CPU; resumable."""
    study = _study(datasets, shots=20)
    papers = product(datasets, ["graphcl", "bgrl", "gbt"], ["tacl", "giant"])
    trials = [Trial(name, "embed", "fix") for name in datasets] + [Trial(*p) for p in papers]
    rows = study.run(trials, few_shot=True).query("shots == 20")
    rows = pd.concat(
        [rows.query("method == 'embed'"), chosen(rows.query("method != 'embed'"), ["dataset"])]
    )
    means = rows.groupby(["dataset", "method", "features"], as_index=False)[["accuracy", "seconds"]]
    report(means.mean().to_dict("records"), ".1f")


def rewiring(datasets: list[str]) -> None:
    """`embed` at 20 labels per class, with none, half and all of the edges rewired at random."""
    study, rows = _study(datasets), []
    for name in datasets:
        graph, trial = study.graphs[name], Trial(name, "embed", "fix", model=study.settings.model)
        x = stages.features(stages.Job(trial, study.settings, graph))[0]
        embeddings = {"text alone": x}
        for share in (0, 0.5, 1):
            count = int(share * graph.num_edges)
            embeddings[f"{share:.0%} rewired"] = embed_features(
                random_edits(graph, count, count, 0), x
            )
        scores = {
            k: gcl.evaluate(graph, z, shots=20)["accuracy"].mean() for k, z in embeddings.items()
        }
        rows.append({"graph": graph.name, **scores})
    report(rows, ".1f")


def labels(dataset: str = "cora", llm: str = "recorded") -> None:
    """`classify` over 5 seeds, beside the LLM on every node and the class names alone."""
    rows = _study([dataset], llm=llm, budgets=[0, 0.05]).label_budgets(range(5))
    means = rows.groupby(["llm", "method", "budget"], as_index=False)[
        ["requests", "accuracy"]
    ].mean()
    report(means.round({"accuracy": 1}).to_dict("records"), "g")
