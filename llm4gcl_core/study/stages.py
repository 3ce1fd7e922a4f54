"""A trial's stages, each cached: text features, then embeddings or predictions, then scores.

These functions may run on a worker. They never call an LLM.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd
from torch import Tensor

from llm4gcl_core.data import Split, TextGraph
from llm4gcl_core.data.splits import make_splits
from llm4gcl_core.encoders import fit_text_encoder
from llm4gcl_core.encoders.fit import OBJECTIVES
from llm4gcl_core.encoders.mixture import mix_features
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.evaluation.probe import probe_predictions
from llm4gcl_core.evaluation.scores import score
from llm4gcl_core.methods.registry import CONTROLS
from llm4gcl_core.methods.supervised import SUPERVISED, supervised_predictions
from llm4gcl_core.methods.train import pretrain_views
from llm4gcl_core.pretrained import revision
from llm4gcl_core.recipes.embedding import embed
from llm4gcl_core.study.cache import Tensors, cached, cached_folder, seconds_of, stage_key
from llm4gcl_core.study.settings import Settings
from llm4gcl_core.study.trial import Trial

ENCODER_CODE = ("encoders/", "pretrained.py", "data/sampling.py")
REPORT = "report.json"  # what a fine-tuning measured
RECIPE = "embed"
RECIPE_CODE = (
    "recipes/embedding.py", "methods/", "evaluation/probe.py", "augmentation/candidates.py",
    *ENCODER_CODE,
)  # fmt: skip


@dataclass(frozen=True)
class Job:
    """A trial with all that it needs."""

    trial: Trial
    settings: Settings
    graph: TextGraph
    views: tuple[TextGraph, ...] = ()  # the second view; for a mixture, one for each prompt
    shots: Sequence[int | None] = (None,)  # None is the graph's standard split


def fine_tuned(job: Job) -> Path:
    """The folder of the trial's fine-tuned encoder. Its seed is 0: all trials share it."""
    trial, graph = job.trial, job.graph
    tuning = {"epochs": job.settings.text_epochs, "max_steps": job.settings.max_steps}
    tuning |= job.settings.text_options

    def fit(folder: Path) -> None:
        encoder = fit_text_encoder(
            graph, trial.features, str(trial.model), pooling=trial.pooling, seed=0, **tuning
        )
        assert isinstance(encoder, TransformerEncoder)
        encoder.save(folder)
        (folder / REPORT).write_text(json.dumps(encoder.report))

    model = revision(str(trial.model))
    inputs = [graph.texts, graph.edge_index, trial.features, model, trial.pooling, tuning]
    return cached_folder("encoders", stage_key(fit, ENCODER_CODE, inputs), fit)


def text_features(job: Job, texts: list[str]) -> tuple[Tensor, float]:
    """The features of the graph's or a view's texts, and the seconds to fit and to embed."""
    trial, graph = job.trial, job.graph
    if trial.features == "shallow":
        if graph.features is not None and not trial.prompt:  # a view's texts would need TF-IDF
            return graph.features, 0.0

        def count() -> Tensors:
            return {"x": fit_text_encoder(graph, "shallow")(texts)}

        found, seconds = cached("features", ENCODER_CODE, [graph.texts, texts], count)
        return found["x"], seconds

    tuned = fine_tuned(job) if trial.features in OBJECTIVES else None

    def encode() -> Tensors:
        encoder = fit_text_encoder(graph, "fix", tuned or str(trial.model), pooling=pooling)
        return {"x": encoder(texts)}

    pooling = None if tuned else trial.pooling
    model = tuned.name if tuned else revision(str(trial.model))
    found, seconds = cached("features", ENCODER_CODE, [texts, model, pooling], encode)
    return found["x"], seconds + (seconds_of(tuned) if tuned else 0)


def features(job: Job) -> tuple[Tensor, Tensor | None, float]:
    """The features of the graph and of its second view, and the seconds that the first took."""
    x, seconds = text_features(job, job.graph.texts)
    others = [text_features(job, view.texts)[0] if job.trial.prompt else x for view in job.views]
    if job.trial.prompt != "mixture":
        return x, others[0] if others else None, seconds

    def mix() -> Tensors:
        return {"x": mix_features(job.graph, [x, *others])[0]}

    found, _ = cached("features", ENCODER_CODE, [job.graph.edge_index, x, others], mix)
    return x, found["x"], seconds


def prepare(job: Job) -> None:
    """Fill the cache with what several trials share."""
    features(job)


def _recommended(job: Job) -> tuple[list[Tensor], float]:
    graph, model = job.graph, str(job.trial.model)

    def recipe() -> Tensors:
        return {"z": embed(graph, model)}

    inputs = [graph.texts, graph.edge_index, revision(model)]
    found, seconds = cached("embeddings", RECIPE_CODE, inputs, recipe)
    return [found["z"]], seconds


def embeddings(job: Job) -> tuple[list[Tensor], float]:
    """One for each view, and the seconds from texts to embeddings."""
    trial, graph, settings = job.trial, job.graph, job.settings
    if trial.method == RECIPE:
        return _recommended(job)
    x, x_view, text_seconds = features(job)
    second = None if x_view is None else (job.views[0], x_view)
    if second and trial.method in CONTROLS:  # a control has one view: the LLM's
        (graph, x), second = second, None
    if trial.method == "alone":
        return [x], text_seconds
    recipe = {"epochs": settings.epochs, "hidden": settings.hidden}

    def train() -> Tensors:
        views = pretrain_views(graph, x, trial.method, trial.seed, second, trial.masking, **recipe)
        return {str(index): z for index, z in enumerate(views)}

    inputs: list[object] = [graph.edge_index, x, second and (second[0].edge_index, second[1])]
    inputs += [trial.method, trial.method != "smoothed" and (trial.seed, trial.masking, recipe)]
    found, seconds = cached("embeddings", ["methods/"], inputs, train)
    return [found[name] for name in sorted(found)], text_seconds + seconds


def _probed(job: Job, z: Tensor, splits: Split) -> Tensor:
    labels, classes = job.graph.labels, len(job.graph.class_names)

    def probe() -> Tensors:
        return {"classes": probe_predictions(z, labels, splits, classes).int()}

    inputs = [z, labels, splits, classes]
    return cached("predictions", ["evaluation/probe.py"], inputs, probe)[0]["classes"]


def _supervised(job: Job, x: Tensor, splits: Split) -> tuple[Tensor, float]:
    trial, graph, epochs = job.trial, job.graph, job.settings.supervised_epochs

    def train() -> Tensors:
        found = supervised_predictions(graph, x, trial.method, splits, trial.seed, epochs)
        return {"classes": found.int()}

    inputs = [graph.edge_index, x, graph.labels, splits, trial.method, trial.seed, epochs]
    found, seconds = cached("predictions", ["methods/"], [inputs, graph.class_names], train)
    return found["classes"], seconds


def run_job(job: Job) -> pd.DataFrame:
    """A row for each view, number of labels and split."""
    trial, graph, frames = job.trial, job.graph, []
    if trial.method in SUPERVISED:
        x, _, text_seconds = features(job)
    else:
        views, seconds = embeddings(job)
    for shots in job.shots:
        splits = make_splits(graph, shots, job.settings.splits)
        if trial.method in SUPERVISED:
            found, seconds = _supervised(job, x, splits)
            predictions, seconds = [found], text_seconds + seconds
        else:
            predictions = [_probed(job, z, splits) for z in views]
        own_split = shots is None and graph.split is not None
        about = asdict(trial) | {
            "dataset": graph.name,
            "standard": shots is None or (shots == graph.shots and graph.split is None),
            "shots": None if own_split else shots or graph.shots,
            "seconds": round(seconds, 2),
        }
        frames += [
            score(graph.labels, splits, guesses).assign(**about, view=view)
            for view, guesses in enumerate(predictions, 1)
        ]
    return pd.concat(frames)
