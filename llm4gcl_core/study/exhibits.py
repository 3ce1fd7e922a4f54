"""What a notebook shows, as files: plots as PNG and PDF, tables as Markdown, LaTeX and HTML."""

import base64
import html
import io
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import (
    LogFormatter,
    NullFormatter,
    StrMethodFormatter,
)
from tabulate import tabulate

from llm4gcl_core.errors import InputError
from llm4gcl_core.study.names import PALETTE, shown

STYLE = {
    "text.parse_math": False,  # a class named $x_1$ is text
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
MAX_ROWS = 300  # of a table; its rows are all in `results/`
LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)


@dataclass(frozen=True)
class Exhibit:
    name: str  # of its files; empty until the run numbers it
    caption: str
    files: dict[str, bytes]  # by suffix

    def _repr_html_(self) -> str:
        caption = html.escape(self.caption)
        if ".png" in self.files:
            body = _image("image/png", self.files[".png"], caption)
        else:
            body = self.files[".html"].decode()
        return f"<figure><figcaption>{caption}</figcaption>{body}</figure>"

    def __repr__(self) -> str:
        return self.files.get(".txt", self.caption.encode()).decode()


def use_style() -> None:
    sns.set_theme("paper", "ticks", PALETTE, font="DejaVu Sans", rc=STYLE)


def exhibit_of(thing: Any, name: str = "", caption: str = "") -> Exhibit:
    """Of a table, or of a figure or anything that has one, as seaborn's results do."""
    if isinstance(thing, pd.DataFrame | pd.Series):
        note = thing.attrs.get("note")
        caption = ". ".join(filter(None, [caption, note]))
        return Exhibit(name, caption, table_files(pd.DataFrame(thing), caption))
    if isinstance(figure := getattr(thing, "figure", None), Figure):
        return Exhibit(name, caption, _figure_files(figure))
    raise InputError(f"Expected a DataFrame or a plot, not a {type(thing).__name__}.")


def exhibit_of_output(data: Mapping[str, Any]) -> Exhibit | None:
    """Of anything else that a cell displays, from its forms by media type. Bare text is none."""
    images = [kind for kind in ("image/svg+xml", "image/png", "image/jpeg") if kind in data]
    if "text/html" in data:
        page = data["text/html"]
    elif "text/markdown" in data:
        from markdown_it import MarkdownIt

        page = MarkdownIt("js-default").render(data["text/markdown"])
    elif images:
        content = data[images[0]]
        if isinstance(content, str):
            content = content.encode() if "svg" in images[0] else base64.b64decode(content)
        page = _image(images[0], content, "")
    else:
        return None
    return Exhibit("", "", {".html": page.encode()})


def _image(kind: str, content: bytes, description: str) -> str:
    source = f"data:{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img style="max-width:100%;max-height:90vh" alt="{description}" src="{source}">'


def _figure_files(figure: Figure) -> dict[str, bytes]:
    if not mpl.rcParams["text.parse_math"]:  # a log axis writes its ticks as mathematics
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if isinstance(axis.get_major_formatter(), LogFormatter):
                axis.set_major_formatter(StrMethodFormatter("{x:g}"))
                axis.set_minor_formatter(NullFormatter())
    figure.draw_without_rendering()
    bounds = figure.get_tightbbox().padded(0.1)
    figure.set_layout_engine("none")  # laying out is the slow part, and once is enough
    files = {}
    for kind, undated in (("png", None), ("pdf", {"CreationDate": None})):
        file = io.BytesIO()
        figure.savefig(file, format=kind, dpi=150, bbox_inches=bounds, metadata=undated)
        files[f".{kind}"] = file.getvalue()
    return files


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", html.escape(text, quote=False))


def table_files(frame: pd.DataFrame, caption: str) -> dict[str, bytes]:
    def laid_out(style: str, escape: Callable[[str], str]) -> str:
        header, *body = ([escape(" ".join(cell.split())) for cell in row] for row in cells)
        return tabulate(body, header, style, disable_numparse=True)

    cells = _cells(frame)
    latex = laid_out("latex_raw", lambda text: text.translate(LATEX))
    latex = f"\\centering\n\\caption{{{caption.translate(LATEX)}}}\n{latex}"
    files = {
        ".md": f"{markdown(caption)}\n\n{laid_out('github', markdown)}\n",
        ".tex": f"\\begin{{table}}\n{latex}\n\\end{{table}}\n",
        ".html": laid_out("unsafehtml", html.escape),
        ".txt": f"{caption}\n\n{laid_out('simple', str)}",
    }
    return {suffix: text.encode() for suffix, text in files.items()}


def _cells(frame: pd.DataFrame) -> list[list[str]]:
    """The header, then the body."""

    def text(value: Any) -> str:
        return "…" if isinstance(value, np.ndarray) else shown("", value)

    is_numbered = frame.index.names == [None] and frame.index.dtype.kind == "i"
    frame = frame.drop(columns=["settings", "Settings"], errors="ignore")
    frame = frame if is_numbered else frame.reset_index(allow_duplicates=True)
    names = (name if isinstance(name, tuple) else (name,) for name in frame.columns)
    header = [", ".join(filter(None, map(str, levels))) for levels in names]
    body = [list(map(text, row)) for row in frame.head(MAX_ROWS).itertuples(index=False)]
    if len(frame) > MAX_ROWS:
        body.append([f"… and {len(frame) - MAX_ROWS:,} more rows", *[""] * (len(header) - 1)])
    return [header, *body]
