"""Plots, as PNG and PDF."""

import base64
import html
import io
import textwrap
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import matplotlib as mpl
import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from llm4gcl_core.methods.registry import CONTROLS
from llm4gcl_core.study.exhibit import Exhibit, spread_note, summarise
from llm4gcl_core.study.names import PALETTE, colour, heading, shown

STYLE = {
    "text.parse_math": False,  # a class named $x_1$ is text
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
MARKERS = "osD^vP*X<>ph"


@dataclass(frozen=True)
class Plot(Exhibit):
    @abstractmethod
    def draw(self, figure: Figure, rows: pd.DataFrame) -> None: ...

    def caption(self, rows: pd.DataFrame) -> str:
        return f"{self.title}. {spread_note(rows)}"

    def files(self, rows: pd.DataFrame, kinds: Sequence[str] = ("png", "pdf")) -> dict[str, bytes]:
        files = {}
        with mpl.rc_context(STYLE):  # type: ignore[arg-type]
            figure = Figure(layout="constrained")
            self.draw(figure, rows)
            for kind in kinds:
                file, undated = io.BytesIO(), {"CreationDate": None} if kind == "pdf" else None
                figure.savefig(file, format=kind, dpi=150, metadata=undated)
                figure.set_layout_engine(None)  # laying out is the slow part, and once is enough
                files[f".{kind}"] = file.getvalue()
        return files

    def html(self, rows: pd.DataFrame, png: bytes | None = None) -> str:
        image = base64.b64encode(png or self.files(rows, ["png"])[".png"]).decode()
        return (
            f"<figure><figcaption>{html.escape(self.caption(rows))}</figcaption>"
            f'<img style="max-width:100%;max-height:90vh" alt="{html.escape(self.title)}" '
            f'src="data:image/png;base64,{image}"></figure>'
        )


def _panels(
    figure: Figure, rows: pd.DataFrame, by: Sequence[str], size: tuple[float, float] = (3.8, 3.1)
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """A panel for each group, three to a row, with room for a legend on the right."""
    groups = rows.groupby(list(by), sort=False, dropna=False)
    across = 2 if len(groups) == 4 else min(3, len(groups))
    down = -(-len(groups) // across)
    figure.set_size_inches(size[0] * across + 2, size[1] * down)
    for position, (key, group) in enumerate(groups, 1):
        axes = figure.add_subplot(down, across, position)
        axes.set_title(textwrap.fill(", ".join(map(shown, by, key)), 48))
        yield axes, group


def _legend(figure: Figure) -> None:
    marks = {
        str(mark.get_gid()): mark
        for axes in figure.axes
        for mark in axes.get_children()
        if mark.get_gid()  # not its label, which matplotlib hides if it starts with "_"
    }
    if marks:
        labels = [textwrap.fill(label, 30) for label in marks]
        columns = 1 + len(marks) // 25
        figure.legend(marks.values(), labels, loc="outside right center", ncols=columns)


def _styles(rows: pd.DataFrame, hue: str) -> dict[object, tuple[str, str]]:
    values = zip(enumerate(rows[hue].unique()), cycle(MARKERS), strict=False)
    return {value: (colour(value, position), marker) for (position, value), marker in values}


def _log_x(axes: Axes, values: pd.Series) -> None:
    if (values > 0).all():
        axes.set_xscale("log")
    elif values.max() > 0:  # linear up to the smallest value, to keep the zeros
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(values[values > 0].min())))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _errors(summary: pd.DataFrame) -> np.ndarray:
    below, above = summary["accuracy"] - summary["low"], summary["high"] - summary["accuracy"]
    return np.stack([below, above]).clip(min=0)


@dataclass(frozen=True)
class Curves(Plot):
    """Accuracy over `x`, with a line for each value of `hue`. Controls are dashed."""

    x: str
    hue: str = "method"
    panels: Sequence[str] = ("dataset",)

    def draw(self, figure: Figure, rows: pd.DataFrame) -> None:
        styles = _styles(rows, self.hue)
        for axes, panel in _panels(figure, rows, self.panels):
            for value, group in panel.groupby(self.hue, sort=False):
                line = summarise(group, [self.x]).sort_values(self.x)
                (shade, marker), dashes = styles[value], "--" if value in CONTROLS else "-"
                axes.fill_between(
                    line[self.x], line["low"], line["high"], color=shade, alpha=0.1, lw=0
                )
                axes.plot(
                    line[self.x], line["accuracy"], dashes, color=shade, marker=marker, ms=4,
                    gid=shown(self.hue, value),
                )  # fmt: skip
            if self.x == "shots":
                _log_x(axes, panel[self.x])
            axes.set(xlabel=heading(self.x), ylabel=heading("accuracy"))
            axes.set_xticks(sorted(panel[self.x].unique()))
        _legend(figure)


@dataclass(frozen=True)
class Bars(Plot):
    """Accuracy with error bars, for each value of `y`. Dots, since the axis does not start at 0."""

    y: str
    hue: str = "method"
    panels: Sequence[str] = ("dataset",)

    def draw(self, figure: Figure, rows: pd.DataFrame) -> None:
        styles, names = _styles(rows, self.hue), list(rows[self.y].unique())
        for axes, panel in _panels(figure, rows, self.panels, (5, 1.2 + 0.42 * len(names))):
            for place, (value, (shade, marker)) in enumerate(styles.items()):
                dots = summarise(panel[panel[self.hue] == value], [self.y])
                shift = 0 if self.y == self.hue else 0.6 * ((place + 0.5) / len(styles) - 0.5)
                heights = dots[self.y].map(names.index).astype(float) + shift
                mark = axes.errorbar(
                    dots["accuracy"], heights, None, _errors(dots), marker, color=shade, ms=4
                )
                mark[0].set_gid(None if self.y == self.hue else shown(self.hue, value))
            axes.set_yticks(range(len(names)), [shown(self.y, name) for name in names])
            axes.set(xlabel=heading("accuracy"), ylim=(len(names) - 0.5, -0.5))
            axes.grid(axis="x", alpha=0.3)
        _legend(figure)


@dataclass(frozen=True)
class Frontier(Plot):
    """Accuracy against a cost `x`. A point's `detail` is its shape or, if a number, its label."""

    x: str
    detail: str
    hue: str = "method"
    panels: Sequence[str] = ("dataset",)

    def caption(self, rows: pd.DataFrame) -> str:
        return f"{super().caption(rows)} The line joins the points that nothing cheaper beats."

    def draw(self, figure: Figure, rows: pd.DataFrame) -> None:
        styles, by = _styles(rows, self.hue), [self.hue, self.detail]
        numeric = pd.api.types.is_numeric_dtype(rows[self.detail])
        shapes = {} if numeric else dict(zip(rows[self.detail].unique(), cycle(MARKERS)))
        for axes, panel in _panels(figure, rows, self.panels, (3.6, 3.4)):
            costs = panel.groupby(by, sort=False)[self.x].mean().to_numpy()
            points = summarise(panel, by).assign(cost=costs)
            for (value, detail), dot in points.groupby(by, sort=False):
                shade, shape = styles[value][0], shapes.get(detail, "o")
                axes.errorbar(
                    dot["cost"], dot["accuracy"], _errors(dot), fmt=shape, color=shade, ms=5, lw=0.6
                )
                if numeric:
                    label, top = shown(self.detail, detail), dot[["cost", "high"]].iloc[0]
                    axes.annotate(
                        label, tuple(top), (0, 4), textcoords="offset points", ha="center", size=7
                    )
            points = points.sort_values(["cost", "accuracy"], ascending=[True, False])
            front = points[points["accuracy"] > points["accuracy"].cummax().shift(fill_value=-1)]
            axes.step(front["cost"], front["accuracy"], "k:", where="post", lw=1, gid="Frontier")
            _log_x(axes, points["cost"])
            axes.set(xlabel=heading(self.x), ylabel=heading("accuracy"))
        for value, (shade, _) in styles.items():
            axes.plot([], [], color=shade, lw=5, gid=shown(self.hue, value))
        for detail, shape in shapes.items():
            axes.plot([], [], f"k{shape}", mfc="none", gid=shown(self.detail, detail))
        _legend(figure)


@dataclass(frozen=True)
class Scatters(Plot):
    """Points (`x`, `y`) coloured by `label`. A `note` column is written under each title."""

    panels: Sequence[str] = ("features",)

    def caption(self, rows: pd.DataFrame) -> str:
        return self.title

    def draw(self, figure: Figure, rows: pd.DataFrame) -> None:
        labels = sorted(rows["label"].unique())
        for axes, panel in _panels(figure, rows, self.panels, (3.3, 3.5)):
            for label, dots in panel.groupby("label"):
                turn, place = divmod(labels.index(label), len(PALETTE))
                axes.scatter(
                    dots["x"], dots["y"], 4 if len(panel) > 500 else 16, PALETTE[place],
                    marker=MARKERS[turn % len(MARKERS)], lw=0, rasterized=True, gid=str(label),
                )  # fmt: skip
            note = panel["note"].iloc[0] if "note" in panel else ""
            axes.set_title(f"{axes.get_title()}\n{note}".strip())
            axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
        _legend(figure)
        for handle in figure.legends[0].legend_handles:
            handle.set_sizes([30])  # type: ignore[union-attr]


@dataclass(frozen=True)
class Subgraphs(Plot):
    """A drawing for each `case`, from rows of `head`, `relation`, `tail` and the ends' roles."""

    def caption(self, rows: pd.DataFrame) -> str:
        return self.title

    def draw(self, figure: Figure, rows: pd.DataFrame) -> None:
        shades = dict(
            zip(
                ("question", "right option", "wrong option", "other"),
                (*PALETTE[:1], PALETTE[2], PALETTE[4], PALETTE[-1]),
                strict=True,
            )
        )
        for axes, case in _panels(figure, rows, ["case"], (5.4, 3.8)):
            roles = dict(zip(case["head"], case["head_role"], strict=True))
            edges = case.dropna(subset="tail")
            roles |= dict(zip(edges["tail"], edges["tail_role"], strict=True))
            order = sorted(roles, key=lambda node: list(shades).index(roles[node]))
            places = nx.circular_layout(nx.empty_graph(order))
            for edge in edges.itertuples():
                start, end = places[edge.head], places[edge.tail]
                arrow = {"arrowstyle": "->", "color": "#777777", "shrinkA": 7, "shrinkB": 7}
                axes.annotate("", end, start, arrowprops=arrow)
                x, y = 0.6 * start + 0.4 * end
                axes.text(
                    x,
                    y,
                    edge.relation,
                    size=7,
                    ha="center",
                    backgroundcolor="w",
                )
            for node, (x, y) in places.items():
                axes.scatter(x, y, 90, shades[roles[node]], zorder=3, gid=roles[node])
                side = "left" if x > 0.2 else "right" if x < -0.2 else "center"  # outside the ring
                label = textwrap.fill(node, 18, max_lines=4, placeholder="...")
                axes.text(1.12 * x, 1.25 * y, label, size=8, ha=side, va="center")
            axes.set(xlim=(-2.1, 2.3), ylim=(-1.5, 1.5))
            axes.axis("off")
        _legend(figure)
