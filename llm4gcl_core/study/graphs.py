"""A notebook's graphs, and their LLM views. All LLM requests go out from this process."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from llm4gcl_core.augmentation import Augmentation
from llm4gcl_core.augmentation.structure import count_edits, random_edits
from llm4gcl_core.augmentation.view import appended
from llm4gcl_core.data import TextGraph, load_graph
from llm4gcl_core.data.sampling import sample_graph
from llm4gcl_core.errors import InputError, require_known
from llm4gcl_core.llm import LLM, load_llm
from llm4gcl_core.llm.cost import Budget
from llm4gcl_core.llm.recorded import NotRecorded
from llm4gcl_core.study.settings import Settings
from llm4gcl_core.study.trial import Trial

GSA = "gsa"


class Graphs:
    """Loads and augments each graph once. One budget covers all their requests."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.budget = settings, Budget(settings.max_cost)
        self._llms: dict[str, LLM] = {}
        self._loaded: dict[str, TextGraph] = {}
        self.plan, self.kinds = cache(self._plan), cache(self._kinds)
        self.answered = cache(lambda dataset, kind: self.plan(dataset, kind).run())

    def __getitem__(self, dataset: str) -> TextGraph:
        if dataset not in self._loaded:
            graph = load_graph(dataset, **self.settings.read_options)
            if self.settings.max_nodes:
                graph = sample_graph(graph, self.settings.max_nodes)
            if any(other.name == graph.name for other in self._loaded.values()):
                graph = replace(graph, name=f"{graph.name} ({len(self._loaded) + 1})")
            self._loaded[dataset] = graph
        return self._loaded[dataset]

    def llm(self, dataset: str) -> LLM:
        settings = self.settings
        name = settings.llm_by_dataset.get(dataset, settings.llm)
        if name is None:
            raise InputError(
                f"The {settings.profile} profile sends nothing to a model that you have not "
                "named. Name one with --llm (in a notebook: llm)."
            )
        if name not in self._llms:
            self._llms[name] = load_llm(
                name, settings.base_url, self.budget, **settings.llm_options
            )
        return self._llms[name]

    @property
    def spent(self) -> float:
        return self.budget.spent

    @property
    def local_models(self) -> list[str]:
        return [llm.name for name, llm in self._llms.items() if name.startswith("local:")]

    def _plan(self, dataset: str, kind: str) -> Augmentation:
        return Augmentation(
            self[dataset],
            self.llm(dataset),
            text=None if kind == GSA else kind,
            structure=kind == GSA,
            neighbours=self.settings.neighbours,
            candidates=self.settings.candidates,
        )

    def _kinds(self, dataset: str) -> list[str]:
        """The prompts that the data set's model can answer. A recording may have only some."""
        available, refusal = [], None
        for kind in (*self.settings.prompts, GSA):
            try:
                self.llm(dataset).quote(self.plan(dataset, kind).requests[:1])
                available.append(kind)
            except NotRecorded as error:
                refusal = error
        if refusal and not available:
            raise refusal
        return available

    def _needs(self, trial: Trial) -> list[str]:
        if trial.structure:
            require_known("structure", trial.structure, ["llm", "random", "blind"])
        if trial.prompt == "mixture":
            prompts = [kind for kind in self.kinds(trial.dataset) if kind != GSA]
        else:
            prompts = [trial.prompt] if trial.prompt else []
        return prompts + [GSA] * bool(trial.structure)

    def require_affordable(self, trials: Iterable[Trial]) -> None:
        """Price all the trials' requests together, before the first is sent."""
        needed = {(trial.dataset, kind) for trial in trials for kind in self._needs(trial)}
        plans = [self.plan(*need) for need in sorted(needed)]
        for llm in self._llms.values():
            llm.require_affordable([r for plan in plans if plan.llm is llm for r in plan.requests])

    def views(self, trial: Trial) -> tuple[TextGraph, ...]:
        graph = view = self[trial.dataset]
        if trial.structure:
            view = self.answered(trial.dataset, GSA)
        if trial.structure == "random":
            view = random_edits(graph, *count_edits(graph, view), trial.seed)
        if trial.structure == "blind" and (job := self.plan(trial.dataset, GSA).structure):
            view = job.blind_edits(*count_edits(graph, view), trial.seed)
        answers = [self.answered(trial.dataset, k).texts for k in self._needs(trial) if k != GSA]
        if trial.append:
            answers = [list(map(appended, texts, graph.texts)) for texts in answers]
        if not answers and trial.structure:
            return (view,)
        return tuple(replace(view, texts=texts, features=None) for texts in answers)
