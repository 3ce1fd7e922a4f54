"""The recipes beside the costly ways that they replace."""

from itertools import product

import pandas as pd

import llm4gcl_core as gcl
from benchmarks.common import cached_study, report
from llm4gcl_core.augmentation.structure import random_edits
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.recipes.embedding import READ_TOKENS, embed_features
from llm4gcl_core.study import Trial, chosen, stages


def pipelines(datasets: list[str]) -> None:
    """`embed` beside the paper's best pipeline, chosen on validation. Slow on a CPU; resumable."""
    study, rows = cached_study(datasets, shots=20), []
    for name in datasets:
        papers = product([name], ["graphcl", "bgrl", "gbt"], ["tacl", "giant"])
        trials = [Trial(name, "embed", "fix"), *(Trial(*paper) for paper in papers)]
        found = study.run(trials, few_shot=True).query("shots == 20")
        ours = found.query("method == 'embed'")
        best = chosen(found.query("method != 'embed'"), ["dataset"])
        rows.append(
            {
                "graph": study.graphs[name].name,
                "embed": ours["accuracy"].mean(),
                "pipeline": best["accuracy"].mean(),
                "embed s": ours["seconds"].mean(),
                "pipeline s": best["seconds"].mean(),
                "most often": (best["features"] + ", " + best["method"]).mode()[0],
            }
        )
    report([*rows, {"graph": "mean", **pd.DataFrame(rows).mean(numeric_only=True)}], ".1f")


def rewiring(datasets: list[str]) -> None:
    """`embed` at 20 labels per class, with no edges, and with a share of them rewired at random."""
    study, rows = cached_study(datasets), []
    for name in datasets:
        graph, trial = study.graphs[name], Trial(name, "alone", "fix", model=study.settings.model)
        embeddings = {"text alone": stages.features(stages.Job(trial, study.settings, graph))[0]}
        x = TransformerEncoder(study.settings.model, max_tokens=READ_TOKENS)(graph.texts)
        embeddings["no edges"] = embed_features(graph.with_edges(graph.pairs[:, :0]), x)
        for share in (0, 0.5, 1):
            count = int(share * graph.num_edges)
            rewired = random_edits(graph, count, count, 0)
            embeddings[f"{share:.0%} rewired"] = embed_features(rewired, x)
        scores = {
            k: gcl.evaluate(graph, z, shots=20)["accuracy"].mean() for k, z in embeddings.items()
        }
        rows.append({"graph": graph.name, **scores})
    report(rows, ".1f")


def labels(dataset: str = "cora", llm: str = "recorded") -> None:
    """`classify` over 5 seeds, beside the LLM on every node and the class names alone."""
    rows = cached_study([dataset], llm=llm, budgets=[0, 0.05]).label_budgets(range(5))
    means = rows.groupby(["llm", "method", "requests"], as_index=False)["accuracy"].mean()
    report(means.to_dict("records"), ".1f")
