"""Draw a run's figures and its self-contained report, from `results/` alone."""

from pathlib import Path

import jinja2

from llm4gcl_core.files import atomic, write_text
from llm4gcl_core.study import results
from llm4gcl_core.study.plots import Plot
from llm4gcl_core.study.tables import Verdicts

PAGE = Path(__file__).with_name("report.html.jinja")


def write_figures(out: Path, notebook: results.Saved) -> None:
    for exhibit, rows in notebook.exhibits:
        for suffix, content in exhibit.files(rows).items():
            with atomic(results.figure_path(out, notebook.name, exhibit.name, suffix)) as draft:
                draft.write_bytes(content)


def write_report(out: Path) -> None:
    sections, scoreboard = [], []
    for notebook in results.load(out):
        claims, exhibits = [], []
        for exhibit, rows in notebook.exhibits:
            if isinstance(exhibit, Verdicts):
                claims += exhibit.cells(rows)[1:]
                scoreboard.append(f"### {notebook.record['title']}\n\n{exhibit.summary(rows)}\n")
            elif isinstance(exhibit, Plot):  # already drawn: the report only embeds the file
                path = results.figure_path(out, notebook.name, exhibit.name, ".png")
                exhibits.append(exhibit.html(rows, path.read_bytes() if path.exists() else None))
            else:
                exhibits.append(exhibit.html(rows))
        sections.append(
            {"name": notebook.name, **notebook.record, "claims": claims, "exhibits": exhibits}
        )
    page = jinja2.Template(PAGE.read_text(encoding="utf-8"), autoescape=True, trim_blocks=True)
    write_text(out / "report.html", page.render(sections=sections))
    write_text(out / "figures" / "scoreboard.md", "\n".join(scoreboard))


def redraw(out: Path) -> None:
    for notebook in results.load(out):
        write_figures(out, notebook)
    write_report(out)
