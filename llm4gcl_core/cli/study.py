"""`run`, `figures` and `init`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from llm4gcl_core.cli.app import Options, command, without_none
from llm4gcl_core.cli.augment import Endpoint
from llm4gcl_core.cli.graphs import Reading
from llm4gcl_core.errors import InputError


@command("run", context_settings={"ignore_unknown_options": True})
def run(
    reading: Reading,
    endpoint: Endpoint,
    words: Annotated[list[str] | None, Argument(metavar="[NUMBER]... [-p NAME VALUE]...")] = None,
    profile: Annotated[
        str | None, Option(help="quick (default), standard, paper or a file.")
    ] = None,
    dataset: Annotated[list[str] | None, Option(help="A name, file or folder. Repeatable.")] = None,
    llm: Annotated[str | None, Option(help="The model of notebooks 03 and 08.")] = None,
    out: Annotated[
        str | None, Option(help="Default: runs/<profile>, and for other data its name.")
    ] = None,
    jobs: Annotated[int | None, Option(help="Run trials in this many processes.")] = None,
    scheduler: Annotated[str | None, Option(help="Run trials on this Dask cluster.")] = None,
) -> None:
    """Run notebooks (default: 01 to 09). -p NAME VALUE sets one of their parameters."""
    from llm4gcl_core.study.notebooks import run_notebooks

    if jobs and scheduler:
        raise InputError("Give --jobs or --scheduler, not both.")
    numbers, parameters = _numbers_and_parameters(words or [])
    parameters |= {
        name: endpoint.pop(name) for name in ("base_url", "max_cost") if name in endpoint
    }
    parameters |= without_none(profile=profile, dataset=dataset, llm=llm, out=out, jobs=jobs)
    parameters |= without_none(
        scheduler=scheduler, read_options=reading or None, llm_options=endpoint or None
    )
    for folder, saved in run_notebooks(numbers, parameters):
        for exhibit in saved.exhibits if saved else []:
            if ".txt" in exhibit.files:
                print(f"\n{exhibit!r}")
        written = "report.html, results/, figures/ and notebooks/" if saved else "notebooks/"
        print(f"\nWritten to {folder}: {written}\n", flush=True)


def _numbers_and_parameters(words: list[str]) -> tuple[list[str], Options]:
    """typer has no repeatable option with two values, so -p is read here."""
    numbers, parameters = [], {}
    while words:
        if words[0] in ("-p", "--parameter") and len(words) >= 3:
            _, name, value, *words = words
            try:
                parameters[name] = json.loads(value)
            except ValueError:
                parameters[name] = value
        elif words[0].startswith("-"):
            raise InputError(f"Cannot use {words[0]}. A parameter is set with -p NAME VALUE.")
        else:
            numbers.append(words.pop(0))
    return numbers, parameters


@command("figures")
def figures(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("runs/quick")) -> None:
    """Redraw a run's tables, plots and report from its results."""
    from llm4gcl_core.study.redraw import redraw

    redraw(folder)
    print(f"Written to {folder}: report.html and figures/")


@command("init")
def init(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Copy the notebooks to DIR/notebooks. `run` in DIR then uses those."""
    from llm4gcl_core.study.notebooks import copy_notebooks

    print(f"The notebooks are in {copy_notebooks(folder)}")
