"""Tables, as terminal text, Markdown, LaTeX and HTML."""

import html
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd
from tabulate import tabulate

from llm4gcl_core.evaluation.paired import CONTRADICTED
from llm4gcl_core.methods.registry import CONTROLS
from llm4gcl_core.study.exhibit import Exhibit, spread_note, summarise
from llm4gcl_core.study.names import heading, shown

PLACES = ("1st", "2nd", "3rd")
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", html.escape(text, quote=False))


@dataclass(frozen=True)
class Grid(Exhibit):
    @abstractmethod
    def cells(self, rows: pd.DataFrame) -> list[list[str]]:
        """The header, then the body."""

    def caption(self, rows: pd.DataFrame) -> str:
        return self.title

    def _laid_out(self, rows: pd.DataFrame, style: str, escape: Callable[[str], str]) -> str:
        header, *body = ([escape(" ".join(c.split())) for c in row] for row in self.cells(rows))
        return tabulate(body, header, style, disable_numparse=True)

    def text(self, rows: pd.DataFrame) -> str:
        return f"{self.caption(rows)}\n\n{self._laid_out(rows, 'simple', str)}"

    def html(self, rows: pd.DataFrame) -> str:
        table = self._laid_out(rows, "unsafehtml", html.escape)
        return f"<figure><figcaption>{html.escape(self.caption(rows))}</figcaption>{table}</figure>"

    def files(self, rows: pd.DataFrame) -> dict[str, bytes]:
        markdown = (
            f"{_markdown(self.caption(rows))}\n\n{self._laid_out(rows, 'github', _markdown)}\n"
        )
        latex = self._laid_out(rows, "latex_raw", lambda text: text.translate(LATEX))
        caption = f"\\caption{{{self.caption(rows).translate(LATEX)}}}"
        latex = f"\\begin{{table}}\n\\centering\n{caption}\n{latex}\n\\end{{table}}\n"
        return {".md": markdown.encode(), ".tex": latex.encode()}


@dataclass(frozen=True)
class Table(Grid):
    """Accuracy, with a row for each value of `rows` and a column for each of `columns`."""

    rows: Sequence[str]
    columns: Sequence[str] = ("dataset",)
    mark_top: bool = False

    def caption(self, rows: pd.DataFrame) -> str:
        marks = " Places go by validation accuracy, and leave out the controls." * self.mark_top
        return f"{self.title}. {spread_note(rows)}{marks}"

    def cells(self, rows: pd.DataFrame) -> list[list[str]]:
        summary = summarise(rows, [*self.rows, *self.columns])
        # Rows that share their first value stay together.
        first = pd.factorize(summary[self.rows[0]], use_na_sentinel=False)[0]
        summary = summary.iloc[first.argsort(kind="stable")]
        places = self._places(rows) if self.mark_top else {}
        grid: dict[tuple[str, ...], dict[str, str]] = {}
        for index, cell in summary.iterrows():
            text = f"{cell.accuracy:.1f}"
            if "low" in rows:
                text += f" ({cell.low:.1f} to {cell.high:.1f})"
            elif pd.notna(cell.spread):
                text += f" ± {cell.spread:.1f}"
            if places.get(index, 4) <= len(PLACES):
                text += f" ({PLACES[int(places[index]) - 1]})"
            row = tuple(shown(name, cell[name]) for name in self.rows)
            grid.setdefault(row, {})[", ".join(shown(n, cell[n]) for n in self.columns)] = text
        columns = list(dict.fromkeys(name for row in grid.values() for name in row))
        body = [[*key, *(row.get(name, "–") for name in columns)] for key, row in grid.items()]
        return [[*map(heading, self.rows), *columns], *body]

    def _places(self, rows: pd.DataFrame) -> dict[int, float]:
        """Each cell's rank in its column, by its row in the summary."""
        cells = summarise(rows.assign(accuracy=rows["val_accuracy"]), [*self.rows, *self.columns])
        ranked = cells[~cells["method"].isin(CONTROLS)].groupby(list(self.columns))["accuracy"]
        return ranked.rank("min", ascending=False).to_dict()


@dataclass(frozen=True)
class Listing(Grid):
    """Rows as they are."""

    def cells(self, rows: pd.DataFrame) -> list[list[str]]:
        body = [
            [shown(name, value) for name, value in row.items()] for row in rows.to_dict("records")
        ]
        return [list(map(heading, rows.columns)), *body]


@dataclass(frozen=True)
class Verdicts(Grid):
    """Claims, each with its verdict per data set."""

    def caption(self, rows: pd.DataFrame) -> str:
        return f"{self.title}. Paired differences in points, with 95% bootstrap intervals."

    def cells(self, rows: pd.DataFrame) -> list[list[str]]:
        body = []
        for row in rows.to_dict("records"):
            tested = pd.notna(row.get("difference"))
            gap = (
                f"{row['difference']:+.1f} ({row['low']:+.1f} to {row['high']:+.1f})"
                if tested
                else "–"
            )
            rest = [shown("", row.get(name)) for name in ("compared", "models")]
            body.append([row["claim"], row["dataset"], row["verdict"], gap, *rest])
        return [["Claim", "Data set", "Verdict", "Difference", "Compared", "Models"], *body]

    def summary(self, rows: pd.DataFrame) -> str:
        """Markdown, with a row for each claim and a column for each data set."""
        grid: dict[str, dict[str, str]] = {}
        for claim, name, verdict, gap, *_ in self.cells(rows)[1:]:
            stress = "**" * (verdict == CONTRADICTED)
            cell = f"{stress}{verdict}{stress}<br>{gap}".removesuffix("<br>–")
            grid.setdefault(claim, {"Claim": _markdown(claim)})[_markdown(name)] = cell
        table = tabulate(list(grid.values()), "keys", "github", disable_numparse=True)
        models = rows.dropna(subset="models").groupby("models", sort=False)["dataset"].unique()
        notes = [f"Models for {', '.join(names)}: {used}." for used, names in models.items()]
        return "\n\n".join([re.sub(" +", " ", table), _markdown(" ".join(notes))]).strip()

    def text(self, rows: pd.DataFrame) -> str:
        lines = [self.caption(rows), ""]
        for claim, group in groupby(self.cells(rows)[1:], key=lambda row: row[0]):
            lines.append(claim)
            lines += [
                f"    {name}: {verdict}, {gap}".removesuffix(", –")
                for _, name, verdict, gap, *_ in group
            ]
        return "\n".join(lines)
