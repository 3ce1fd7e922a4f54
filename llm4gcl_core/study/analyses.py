"""What notebooks look at beside accuracy: clusters, what an LLM did, and what it cost."""

import textwrap

import numpy as np
import pandas as pd
import torch

from llm4gcl_core.augmentation.classes import read_classes
from llm4gcl_core.augmentation.structure import count_edits
from llm4gcl_core.data.graph import UNLABELLED, TextGraph
from llm4gcl_core.data.splits import make_splits
from llm4gcl_core.evaluation.clusters import MAX_POINTS, cluster_scores, sample_labelled, tsne
from llm4gcl_core.evaluation.scores import score
from llm4gcl_core.recipes.classification import Classification
from llm4gcl_core.study.cache import Tensors, cached
from llm4gcl_core.study.graphs import GSA, Graphs
from llm4gcl_core.study.stages import Job, embeddings, features
from llm4gcl_core.study.trial import Trial

OUTCOMES = ("cut_off", "empty", "refused", "unreadable", "failed")


def clusters(job: Job) -> tuple[dict, pd.DataFrame]:
    """A trial's cluster scores, and the points of its t-SNE plot."""
    graph = job.graph
    nodes = sample_labelled(graph.labels, max(MAX_POINTS, job.settings.tsne_points))
    z, labels = embeddings(job)[0][0][nodes], graph.labels[nodes]
    drawn = sample_labelled(labels, job.settings.tsne_points)

    def measure() -> Tensors:
        found = cluster_scores(z, labels) | {"points": tsne(z[drawn])}
        return {name: torch.as_tensor(values).float() for name, values in found.items()}

    found, _ = cached("clusters", ["evaluation/"], [z, labels, drawn], measure)
    about = {"dataset": graph.name, "features": job.trial.features, "method": job.trial.method}
    scores = {
        "silhouette": found["silhouette"].mean().item(),
        "nmi": found["nmi"].item(),
        "neighbour_accuracy": 100 * found["neighbour_agrees"].mean().item(),
    }
    note = "silhouette {:.2f}, NMI {:.2f}, 1-NN {:.0f}%".format(*scores.values())
    points = pd.DataFrame(found["points"].double().numpy().round(2), columns=["x", "y"])
    points = points.assign(**about, note=note, label=[graph.class_names[i] for i in labels[drawn]])
    return about | scores | {"silhouettes": found["silhouette"].numpy()}, points


def llm_usage(graphs: Graphs, dataset: str) -> pd.DataFrame:
    """For each prompt: the requests, what became of them, tokens and cost."""
    rows = []
    for kind in graphs.kinds(dataset):
        notes = graphs.answered(dataset, kind).notes
        counts = ("requests", *OUTCOMES, "input_tokens", "output_tokens", "cost")
        about = {"dataset": graphs[dataset].name, "llm": notes["llm"], "prompt": kind}
        rows.append(about | {name: notes["usage"][kind].get(name, 0) for name in counts})
    return pd.DataFrame(rows)


def llm_examples(graphs: Graphs, dataset: str) -> str:
    """The first request of each prompt, with its answer."""
    blocks = []
    for kind in graphs.kinds(dataset):
        for request in graphs.plan(dataset, kind).requests[:1]:
            if kind == GSA:
                answer = graphs.llm(dataset).ask([request])[0].text
            else:
                answer = graphs.answered(dataset, kind).texts[0]
            prompt = "\n".join(textwrap.shorten(line, 200) for line in request.prompt.splitlines())
            blocks.append(f"--- {kind.upper()} ---\n{prompt}\n\n=> {answer}\n")
    return "\n".join(blocks)


def edge_edits(graphs: Graphs, dataset: str) -> pd.DataFrame:
    """Edge counts and homophily before GSA, after it, and after as many random edits."""
    graph = graphs[dataset]
    versions = {"Original": graph}
    if GSA in graphs.kinds(dataset):
        names = {"llm": "GSA", "blind": "Random candidates", "random": "Random edits"}
        for structure, name in names.items():
            versions[name] = graphs.views(Trial(dataset, "", structure=structure))[0]
    rows = [
        (graph.name, name, view.num_edges, *count_edits(graph, view), view.homophily())
        for name, view in versions.items()
    ]
    return pd.DataFrame(
        rows, columns=["dataset", "graph", "edges", "dropped", "added", "homophily"]
    )


def first_named_class(graph: TextGraph, answers: list[str]) -> torch.Tensor:
    named = (read_classes(answer, graph.class_names) for answer in answers)
    return torch.tensor([classes[0] if classes else len(graph.class_names) for classes in named])


def llm_alone(graphs: Graphs, dataset: str) -> pd.DataFrame:
    """The class that the LLM names first, scored on the same splits as everything else."""
    graph, frames = graphs[dataset], []
    splits = make_splits(graph, None, graphs.settings.splits)
    for kind in {"idr", "sar"}.intersection(graphs.kinds(dataset)):
        guesses = first_named_class(graph, graphs.answered(dataset, kind).texts)
        rows = score(graph.labels, splits, guesses.expand(len(splits.test), -1))
        about = {"dataset": graph.name, "method": "llm_only", "prompt": kind, "seed": 0}
        frames.append(rows.assign(**about, llm=graphs.llm(dataset).name))
    return pd.concat(frames).sort_values("prompt", kind="stable") if frames else pd.DataFrame()


def label_budgets(graphs: Graphs, job: Job, seeds: range) -> pd.DataFrame:
    """`classify` at each budget, and the LLM asked about every node. Scored on all nodes."""
    graph, llm = job.graph, graphs.llm(job.trial.dataset)
    labeller = Classification(graph, llm, 1.0, x=features(job)[0], model=str(job.trial.model))
    known, rows = (graph.labels != UNLABELLED).numpy(), []

    def row(method: str, budget: float, seed: int, guesses: np.ndarray, usage: dict) -> dict:
        outcomes = np.where(known, guesses == graph.labels.numpy(), np.nan).astype(np.float16)
        about = {"dataset": graph.name, "method": method, "llm": llm.name, "model": job.trial.model}
        return about | {
            "budget": budget,
            "seed": seed,
            "split": 0,
            "accuracy": 100 * outcomes[known].astype(float).mean(),
            "val_accuracy": np.nan,  # no label is used, so there is nothing to validate on
            "requests": usage["requests"],
            "cost": usage["cost"],
            "outcomes": outcomes,
        }

    replies = labeller.ask()
    everyone = np.array([-1 if shares is None else shares.argmax() for shares in replies.values])
    rows.append(row("llm_only", 1.0, 0, everyone, replies.usage))
    for budget in job.settings.budgets:
        for seed in seeds if budget else seeds[:1]:
            labeller.plan(budget, seed)
            table = labeller.run()
            guesses = table["label"].map(graph.class_names.index).to_numpy()
            rows.append(row("classify", budget, seed, guesses, table.attrs["usage"]))
    return pd.DataFrame(rows)
