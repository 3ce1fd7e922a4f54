"""`Study`: what a notebook talks to."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import pandas as pd
from IPython.display import HTML, display

from llm4gcl_core.data.splits import require_labels
from llm4gcl_core.encoders.fit import FEATURES
from llm4gcl_core.errors import InputError, require_known
from llm4gcl_core.methods.method import Contrastive, Method
from llm4gcl_core.methods.registry import CONTROLS, METHODS
from llm4gcl_core.methods.supervised import SUPERVISED
from llm4gcl_core.methods.train import make_recipe
from llm4gcl_core.study import analyses, qa, report, results, stages
from llm4gcl_core.study.cache import require_current_code
from llm4gcl_core.study.claims import OVERALL, Scores, verdict_row
from llm4gcl_core.study.executors import run_all
from llm4gcl_core.study.exhibit import Exhibit
from llm4gcl_core.study.graphs import Graphs
from llm4gcl_core.study.provenance import provenance
from llm4gcl_core.study.settings import load_settings, notebook_parameters
from llm4gcl_core.study.tables import Verdicts
from llm4gcl_core.study.trial import QATrial, Trial

T = TypeVar("T")
R = TypeVar("R")
FIRST_TOKEN = "fix_cls"  # the paper's FIX: the raw first token of a plain model


class Study:
    """Runs a notebook's trials, shows its tables and plots, and saves them with its verdicts.

    Args:
        name: the notebook's file name, without the suffix.
        parameters: the notebook's variables. Those that are settings override the profile.
    """

    def __init__(self, name: str, title: str, parameters: Mapping[str, Any]) -> None:
        self.name, self.title = name, title
        self.settings = load_settings(name, notebook_parameters(parameters))
        self.datasets, self.seeds = self.settings.dataset, range(self.settings.seeds)
        self.graphs = Graphs(self.settings)
        self.benchmark = cache(lambda dataset: qa.Benchmark.load(dataset, self.settings))
        self._exhibits: dict[str, results.Shown] = {}
        self._claims: dict[str, Callable[[str], dict[str, Any]]] = {}
        self._overall: set[str] = set()

    def run(self, trials: Iterable[Trial], few_shot: bool = False) -> pd.DataFrame:
        """A row for each trial and split; with `few_shot`, for each number of labels too.

        The `standard` column marks the rows of the graph's standard split.
        """
        jobs = self._jobs(trials, few_shot)
        if not jobs:
            raise InputError("There are no trials to run.")
        shared = {job.trial.text_only(): job for job in jobs if job.trial.method != stages.RECIPE}
        self._map(stages.prepare, list(shared.values()), "text features")
        return pd.concat(self._map(stages.run_job, jobs, "trials"), ignore_index=True)

    def _jobs(self, trials: Iterable[Trial], few_shot: bool = False) -> list[stages.Job]:
        complete = list(dict.fromkeys(map(self._completed, trials)))
        self.graphs.require_affordable(complete)
        jobs = []
        for trial in complete:
            graph = self.graphs[trial.dataset]
            shots: list[int | None] = list(self.settings.shots) if few_shot else []
            if graph.split is not None or graph.shots not in shots:
                shots.append(None)
            jobs.append(stages.Job(trial, self.settings, graph, self.graphs.views(trial), shots))
        return jobs

    def _completed(self, trial: Trial) -> Trial:
        """The trial with its defaults filled in. Mistakes are found here, before any work."""
        settings = self.settings
        require_known("method", trial.method, [*METHODS, *CONTROLS, *SUPERVISED, stages.RECIPE])
        require_known("features", trial.features, [*FEATURES, FIRST_TOKEN])
        if trial.method == stages.RECIPE and (trial.features != "fix" or trial.pooling):
            raise InputError('The "embed" recipe makes its own features: use features="fix".')
        contrastive = issubclass(METHODS.get(trial.method, Method), Contrastive)
        if (trial.prompt or trial.structure) and not (contrastive or trial.method in CONTROLS):
            raise InputError(f"{trial.method!r} cannot use an LLM's view (prompt or structure).")
        require_labels(self.graphs[trial.dataset])
        if trial.method in METHODS:
            make_recipe(trial.method, epochs=settings.epochs, hidden=settings.hidden)
        if trial.features == FIRST_TOKEN:
            return replace(trial, model=trial.model or settings.plain_model, pooling="cls")
        return replace(
            trial, model=None if trial.features == "shallow" else trial.model or settings.model
        )

    def _map(self, work: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
        require_current_code()
        return run_all(work, items, label, self.settings.jobs, self.settings.scheduler)

    def clusters(self, trials: Iterable[Trial]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row of cluster scores for each trial, and the points of their t-SNE plots."""
        scores, points = zip(
            *self._map(analyses.clusters, self._jobs(trials), "t-SNE"), strict=True
        )
        return pd.DataFrame(scores), pd.concat(points, ignore_index=True)

    def label_budgets(self, seeds: range) -> pd.DataFrame:
        """`classify` at each budget, beside the LLM asked about every node."""
        self.graphs.require_affordable(Trial(name, "", prompt="idr") for name in self.datasets)
        jobs = self._jobs(Trial(name, stages.RECIPE, "fix") for name in self.datasets)
        return pd.concat([analyses.label_budgets(self.graphs, job, seeds) for job in jobs])

    def run_qa(self, trials: Iterable[QATrial]) -> pd.DataFrame:
        """A row for each trial, with the 95% interval of its configuration."""
        jobs = [(trial, self.benchmark(trial.dataset), self.settings) for trial in trials]
        names = {trial.dataset: benchmark.questions.name for trial, benchmark, _ in jobs}
        if len(set(names.values())) < len(names):
            raise InputError(f"Sets of questions need different names: {', '.join(names)}.")
        rows = pd.concat(self._map(qa.run_qa, jobs, "trials"))
        repeated = rows.drop(columns="outcomes").duplicated()
        return qa.with_intervals(rows[~repeated].reset_index(drop=True))

    def show(self, exhibit: Exhibit, rows: pd.DataFrame) -> None:
        """Display a table or plot, and keep it for `finish`. Without rows there is none."""
        if len(rows):
            self._exhibits[exhibit.name] = exhibit, results.flat(rows)
            display(HTML(exhibit.html(results.flat(rows))))

    def claim(self, text: str, difference: Scores, above: float = 0, overall: bool = False) -> None:
        """The claim holds if `difference` is above `above`: per data set, or `overall`."""
        self._claims[text] = lambda dataset: verdict_row(text, dataset, difference, above)
        if overall:
            self._overall.add(text)

    def finish(self, rows: pd.DataFrame) -> None:
        """Show the verdicts. Write the results, and draw the figures and the report from them."""
        verdicts = [
            judge(name)
            | {"models": ", ".join(_models(rows, name, "model", "llm", "knowledge_graph"))}
            for text, judge in self._claims.items()
            for name in ([OVERALL] if text in self._overall else rows["dataset"].unique())
        ]
        self.show(Verdicts("verdicts", "Verdicts"), pd.DataFrame(verdicts))
        made = provenance(
            self.settings, _models(rows, OVERALL, "model", "encoder") + self.graphs.local_models
        )
        record = {"title": self.title, "spent": self.graphs.spent, "made": made}
        out = self.settings.out
        results.save(out, results.Saved(self.name, record, list(self._exhibits.values())), rows)
        report.write_figures(out, results.load_notebook(out / "results" / self.name))
        report.write_report(out)


def _models(rows: pd.DataFrame, dataset: str, *columns: str) -> list[str]:
    rows = rows if dataset == OVERALL else rows[rows["dataset"] == dataset]
    return [name for column in columns if column in rows for name in rows[column].dropna().unique()]
