"""The migration of results of format 1, which held each table's and plot's rows and description.

They have no outcome for each item, so their verdicts are shown as they were computed.
"""

import io
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import networkx as nx
import pandas as pd
import seaborn as sns

from llm4gcl_core.data.output import without_formula_guards
from llm4gcl_core.study import verdicts
from llm4gcl_core.study.exhibits import Exhibit, exhibit_of, use_style
from llm4gcl_core.study.names import colours, heading, named, shown
from llm4gcl_core.study.tables import pivoted, spread_note

ACCURACY = heading("accuracy")
NOT_CONTROLS = "method not in ['alone', 'smoothed', 'untrained']"

# Format 1 did not say what a claim is for. These are the beginnings of its notebooks' claims.
OF_PAPERS = (
    r"\d+\. (?!So does)|LLM-edited|The LLM's view|The best backbone|GraphMAE|S2GAE|TACL has"
    r"|GIANT has|GNP beats|LoRA"
)
HEADLINES = r"Control: (contrastive|TACL beats)|6\. TACL|embed beats|classify at|GNP beats prompt"


def migrate(
    folder: Path, entries: list[dict[str, Any]]
) -> tuple[dict[str, pd.DataFrame], pd.DataFrame, list[Exhibit]]:
    """Its rows, verdicts and exhibits. The folder is left as it is."""
    judged, exhibits = pd.DataFrame(columns=verdicts.COLUMNS), []
    for entry in entries:
        fields = dict(entry["fields"])
        name, title = fields.pop("name"), fields.pop("title")
        rows = _read(folder / f"{name}.csv", entry["text"])
        if entry["kind"] == "Verdicts":
            judged = _with_roles(rows.reindex(columns=verdicts.COLUMNS))
            exhibits.append(verdicts.exhibit(judged))
            continue
        if entry["kind"] in ("Curves", "Bars", "Frontier"):
            title = f"{title}. {spread_note(rows)}"
        with plt.rc_context():
            use_style()
            drawn = KINDS[entry["kind"]](rows, **fields)
            exhibits.append(exhibit_of(drawn, name, title))
        if not isinstance(drawn, pd.DataFrame):
            plt.close(drawn.figure)
    flat = folder.with_name(f"{folder.name}.csv")
    return {"trial": _read(flat, ["dataset"])} if flat.exists() else {}, judged, exhibits


def _with_roles(judged: pd.DataFrame) -> pd.DataFrame:
    claims = judged["claim"].str
    return judged.assign(paper=claims.match(OF_PAPERS), headline=claims.match(HEADLINES))


def _read(path: Path, text: list[str]) -> pd.DataFrame:
    content = path.read_bytes()
    # The class 007 is not 7, and NA is a name.
    options = {"dtype": dict.fromkeys(text, "str"), "keep_default_na": False, "na_values": [""]}
    rows = pd.read_csv(io.BytesIO(content), **options)
    scores = rows.get("accuracy", pd.Series([0.0]))
    if rows.empty or not content.endswith(b"\n") or not scores.astype(float).between(0, 100).all():
        raise ValueError(f"{path.name} is cut short, or holds something that is no score")
    return without_formula_guards(rows)


def _table(found: pd.DataFrame, rows: list, columns: list, mark_top: bool) -> pd.DataFrame:
    return pivoted(found, rows, columns, "accuracy", NOT_CONTROLS if mark_top else None)


def _facets(rows: pd.DataFrame, panels: list[str], hue: str) -> dict[str, Any]:
    """seaborn's arguments for a panel for each value of `panels`."""
    titles = [", ".join(map(shown, panels, key)) for key in rows[panels].itertuples(index=False)]
    if "note" in rows:
        titles = [f"{title}\n{note}" for title, note in zip(titles, rows["note"], strict=True)]
    data = named(rows).assign(panel=titles)
    layout = {"col": "panel", "col_wrap": min(3, len(set(titles))), "height": 3.6}
    return layout | {"data": data, "hue": heading(hue), "palette": colours(data[heading(hue)])}


def _spread(rows: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Where the rows have intervals, their ends become rows, for seaborn to span."""
    if "low" not in rows:
        return rows, {"errorbar": "sd"}
    ends = [rows.assign(accuracy=rows[column]) for column in ("accuracy", "low", "high")]
    return pd.concat(ends, ignore_index=True), {"errorbar": ("pi", 100), "estimator": "median"}


def _curves(rows: pd.DataFrame, x: str, hue: str, panels: list[str]) -> sns.FacetGrid:
    rows, spread = _spread(rows.rename(columns={"shots": "labels_per_class"}))
    x = x.replace("shots", "labels_per_class")
    facets = _facets(rows, panels, hue) | {"facet_kws": {"sharey": False}}
    grid = sns.relplot(**facets, **spread, x=heading(x), y=ACCURACY, kind="line", marker="o")
    scale = "log" if x == "labels_per_class" else "linear"
    return grid.set(xscale=scale, xticks=sorted(rows[x].unique())).set_titles("{col_name}")


def _bars(rows: pd.DataFrame, y: str, hue: str, panels: list[str]) -> sns.FacetGrid:
    rows, spread = _spread(rows)
    dodge = 0.5 if hue != y and rows[hue].nunique() > 1 else False
    dots = {"kind": "point", "linestyle": "none", "dodge": dodge, "sharex": False, "aspect": 1.2}
    grid = sns.catplot(**_facets(rows, panels, hue), **spread, **dots, x=ACCURACY, y=heading(y))
    return grid.set_titles("{col_name}")


def _frontier(
    rows: pd.DataFrame, x: str, detail: str, hue: str, panels: list[str]
) -> sns.FacetGrid:
    rows = rows.assign(**{x: rows.groupby([*panels, hue, detail])[x].transform("mean")})
    facets = _facets(rows, panels, hue) | {"facet_kws": {"sharex": False, "sharey": False}}
    dots = {"kind": "line", "markers": True, "dashes": False, "err_style": "bars", "errorbar": "sd"}
    grid = sns.relplot(**facets, **dots, x=heading(x), y=ACCURACY, style=heading(detail), ms=6)
    for title, points in pd.DataFrame(facets["data"]).groupby("panel"):
        means = points.groupby([heading(x), heading(hue), heading(detail)])[ACCURACY].mean()
        axes, best = grid.axes_dict[title], means.groupby(level=0).max().cummax()
        axes.step(best.index, best, "k:", where="post", lw=1)  # the best that each cost can buy
        if best.index.max() > 0:
            axes.set_xscale("symlog", linthresh=best.index[best.index > 0].min())
    return grid.set_titles("{col_name}")


def _scatters(rows: pd.DataFrame, panels: list[str]) -> sns.FacetGrid:
    facets = _facets(rows, panels, "label") | {"height": 2.6}
    apart = {"sharex": False, "sharey": False}
    grid = sns.relplot(**facets, x="X", y="Y", s=3, linewidth=0, rasterized=True, facet_kws=apart)
    sns.move_legend(grid, "center right", markerscale=3)
    return (
        grid.set(xticks=[], yticks=[])
        .set_axis_labels("t-SNE 1", "t-SNE 2")
        .set_titles("{col_name}", size=7.5)
    )


def _subgraphs(rows: pd.DataFrame) -> plt.Figure:
    cases = rows.groupby("case", sort=False)
    figure, panels = plt.subplots(len(cases), squeeze=False, figsize=(9, 5 * len(cases)))
    for axes, (question, case) in zip(panels.flat, cases, strict=True):
        graph = nx.from_pandas_edgelist(case.dropna(), "head", "tail", "relation", nx.DiGraph)
        graph.add_nodes_from(case["head"])
        roles = dict(zip(case["head"], case["head_role"], strict=True))
        labels = {
            node: f"{textwrap.fill(node, 20)}\n({roles.get(node, 'other')})" for node in graph
        }
        places, relations = nx.circular_layout(graph), nx.get_edge_attributes(graph, "relation")
        nx.draw(graph, places, axes, labels=labels, font_size=7, node_color="#D6ECF8")
        nx.draw_networkx_edge_labels(graph, places, relations, font_size=6, ax=axes)
        axes.set_title(textwrap.fill(question, 80))
    return figure


KINDS: dict[str, Callable[..., Any]] = {
    "Table": _table, "Listing": named, "Curves": _curves, "Bars": _bars, "Frontier": _frontier,
    "Scatters": _scatters, "Subgraphs": _subgraphs,
}  # fmt: skip
