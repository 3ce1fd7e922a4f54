"""The data sets that load by name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from llm4gcl_core.data import citations, hpo
from llm4gcl_core.data.amazon import amazon
from llm4gcl_core.data.arxiv import arxiv, arxiv_titles
from llm4gcl_core.data.facebook import facebook
from llm4gcl_core.data.graph import TextGraph
from llm4gcl_core.errors import RunError
from llm4gcl_core.files import data_dir


@dataclass(frozen=True)
class Entry:
    """A loader, and the counts that its result must have."""

    load: Callable[[], TextGraph]
    nodes: int
    classes: int
    edge_rows: int | None = None


CATALOGUE = {
    "symptoms": Entry(hpo.symptoms, 2279, 11),
    "cora": Entry(citations.cora, 2708, 7, 5429),
    "citeseer": Entry(citations.citeseer, 3186, 6, 4732),
    "m10": Entry(citations.m10, 10310, 10),
    "facebook": Entry(facebook, 22470, 4, 171002),
    "arxiv_titles": Entry(arxiv_titles, 33868, 39, 305672),
    "pubmed": Entry(citations.pubmed, 19717, 3, 44338),
    "arxiv": Entry(arxiv, 169343, 40, 1166243),
    "computers": Entry(partial(amazon, "Computers", "computer product review"), 87229, 10),
    "history": Entry(partial(amazon, "History", "history book"), 41551, 12),
    "photo": Entry(partial(amazon, "Photo", "camera product review"), 48362, 12),
}
# The data sets whose scores decided the default settings; the last two hold questions.
TUNED_ON = ("symptoms", "cora", "citeseer", "facebook", "hpo", "csqa")


def was_tuned_on(name: str) -> bool:
    """A sample counts too: its name is the data set's, and its size in brackets."""
    return str(name).partition(" (")[0] in TUNED_ON


def from_catalogue(name: str) -> TextGraph:
    entry = CATALOGUE[name]
    problem = f"The files of {name!r} in {data_dir() / name} are not as published"
    try:
        graph = entry.load()
    except (KeyError, IndexError, ValueError) as error:
        raise RunError(f"{problem}: {error!r}") from error
    for what, expected, found in (
        ("nodes", entry.nodes, graph.num_nodes),
        ("classes", entry.classes, len(graph.class_names)),
        ("edge rows", entry.edge_rows, graph.notes.get("edge_rows")),
    ):
        if expected not in (None, found):
            raise RunError(f"{problem}: expected {expected} {what}, found {found}.")
    return replace(graph, name=name, origin=name)
