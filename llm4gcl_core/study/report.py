"""A run's `figures/` folder, and its self-contained report."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from llm4gcl_core.errors import InputError
from llm4gcl_core.files import atomic, write_text
from llm4gcl_core.study import results, verdicts
from llm4gcl_core.study.page import report_page

PUBLISHED = (".png", ".pdf", ".md", ".tex")


def _figure_path(out: Path, notebook: str, exhibit: str, suffix: str) -> Path:
    return out / "figures" / Path(f"{notebook.split('_')[0]}_{exhibit}{suffix}").name


def publish(out: Path, notebook: results.Saved) -> None:
    """Save one notebook's results and figures, and write the report of the whole folder."""
    _remove_figures(out, notebook.name)
    results.save(out, notebook)
    write_figures(out, notebook)
    whole = []
    for folder in results.folders(out):
        try:
            whole.append(results.load(folder))
        except InputError as error:  # another notebook's damage must not cost this one its report
            print(f"Left out of the report: {error}", file=sys.stderr)
    write_report(out, whole)


def write_figures(out: Path, notebook: results.Saved) -> None:
    for exhibit in notebook.exhibits:
        for suffix in exhibit.files.keys() & PUBLISHED:
            with atomic(_figure_path(out, notebook.name, exhibit.name, suffix)) as draft:
                draft.write_bytes(exhibit.files[suffix])


def _remove_figures(out: Path, notebook: str) -> None:
    """Those of the notebook's saved results. Files that the user put there stay."""
    with suppress(OSError, ValueError, LookupError):
        record = json.loads((out / "results" / notebook / results.RECORD).read_bytes())
        for entry in record["exhibits"]:
            name = entry["fields"]["name"] if record["format"] == 1 else entry[0]
            for suffix in PUBLISHED:
                _figure_path(out, notebook, name, suffix).unlink(missing_ok=True)


def write_report(out: Path, notebooks: Sequence[results.Saved]) -> None:
    write_text(out / "report.html", report_page(notebooks))
    scoreboard = [
        f"### {notebook.record['title']}\n\n{verdicts.scoreboard(notebook.verdicts)}\n"
        for notebook in notebooks
        if len(notebook.verdicts)
    ]
    write_text(out / "figures" / "scoreboard.md", "\n".join(scoreboard))
