"""Find the notebooks, and run them headless through papermill."""

import ast
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError

from llm4gcl_core import progress, runtime
from llm4gcl_core.errors import InputError, RunError, choose, require_known
from llm4gcl_core.files import atomic
from llm4gcl_core.study import results
from llm4gcl_core.study.kernel import OwnKernel
from llm4gcl_core.study.llms import LLMs
from llm4gcl_core.study.settings import DATA, RUN_WIDE, RUNNING, Settings, assignments, resolve

PACKAGE = Path(__file__).parent.parent
# A wheel carries the notebooks inside the package; a clone has them beside it.
SHIPPED = next(p for p in (PACKAGE / "notebooks", PACKAGE.parent / "notebooks") if p.is_dir())
TOUR = "00"
READ_FIRST = {"profile", "out", "max_cost", *DATA}  # they decide the folder and the spending


def find_notebooks() -> dict[str, Path]:
    """By number. One in `./notebooks` takes the place of the shipped one."""
    found: dict[str, Path] = {}
    for folder in (SHIPPED, Path("notebooks")):
        # Longest first, so that the original wins over JupyterLab's "-Copy1".
        for path in sorted(folder.glob("[0-9][0-9]_*.ipynb"), key=lambda p: (-len(p.name), p)):
            found[path.name[:2]] = path
    return dict(sorted(found.items()))


def copy_notebooks(folder: Path) -> Path:
    target, sources = folder / "notebooks", sorted(SHIPPED.glob("*.ipynb"))
    if taken := [source.name for source in sources if (target / source.name).exists()]:
        raise InputError(f"{target} already has {', '.join(taken)}. Nothing was copied.")
    for source in sources:
        with atomic(target / source.name) as draft:
            draft.write_bytes(source.read_bytes())
    return target


def code_cells(path: Path, tag: str | None = None) -> list[str]:
    try:
        cells = nbformat.read(path, 4).cells
    except (ValueError, nbformat.ValidationError) as error:
        raise InputError(f"{path} is not a notebook: {error}") from None
    code = [cell for cell in cells if cell.cell_type == "code"]
    return [cell.source for cell in code if tag is None or tag in cell.metadata.get("tags", [])]


def declared_parameters(path: Path) -> tuple[set[str], dict[str, Any]]:
    """The names in a notebook's parameters cell, and those of their values that are literals."""
    expressions, values = assignments("\n".join(code_cells(path, "parameters"))), {}
    for name, expression in expressions.items():
        with suppress(ValueError):
            values[name] = ast.literal_eval(expression)
    return set(expressions), values


def run_notebooks(
    numbers: Sequence[str], given: dict[str, Any]
) -> Iterator[tuple[Path, results.Saved | None]]:
    """Run each in turn, and yield the output folder with its results.

    Each notebook gets the values in force for its parameters, and what is left of `max_cost`.
    """
    available = find_notebooks()
    wanted = [number.zfill(2) for number in numbers] or [n for n in available if n != TOUR]
    paths = [choose("notebook", number, available) for number in wanted]
    declared = {path: declared_parameters(path) for path in paths}
    for name in given:
        require_known("parameter", name, RUN_WIDE.union(*(names for names, _ in declared.values())))
    for path, (names, values) in declared.items():
        if computed := sorted(READ_FIRST & names - values.keys() - given.keys()):
            raise InputError(
                f"{path.name} computes {computed[0]}, which is needed before the notebook runs. "
                "Write it as a plain value, or give it with -p."
            )
    resolved = {path: resolve(path.stem, declared[path][1], given) for path in paths}
    # A bad device, precision or LLM option is an error here, before any notebook has run.
    runtime.device()
    runtime.precision()
    for settings, values in resolved.values():
        if values.get("llm") and given.keys() & {"llm", "llm_options"}:
            LLMs(settings).load(settings.llm)
    os.environ["LLM4GCL_PROGRESS"] = progress.style()  # a kernel cannot tell a terminal from a log

    spent = 0.0
    for path, (settings, values) in resolved.items():
        print(f"Running {path.name}", file=sys.stderr)
        out = Path(str(settings.out))
        values = given | {k: v for k, v in values.items() if k in Settings.model_fields}
        values |= {"out": str(out), "max_cost": max(0.0, settings.max_cost - spent)}
        _execute(path, {k: v for k, v in values.items() if k in declared[path][0]}, out)
        folder = out / "results" / path.stem
        saved = results.load(folder) if folder.is_dir() else None
        spent += saved.record["spent"] if saved else 0
        yield out, saved


def _execute(path: Path, parameters: dict[str, Any], out: Path) -> None:
    executed, failure = out / "notebooks" / path.name, None
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    with atomic(executed) as draft:
        os.environ[RUNNING] = path.stem
        try:
            papermill.execute_notebook(
                path,
                draft,
                parameters,
                kernel_name="python3",
                kernel_manager_class=OwnKernel,
                extra_arguments=["--IPKernelApp.log_level=ERROR"],
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr,
            )
        except papermill.PapermillExecutionError as error:
            own = error.ename in (InputError.__name__, RunError.__name__)
            failure = error.evalue if own else f"{error.ename}: {error.evalue}"
        except DeadKernelError:  # papermill has then written nothing
            raise RunError(
                f"{path.name} failed. Its kernel died, perhaps for lack of memory."
            ) from None
        finally:
            del os.environ[RUNNING]
        _drop_progress_bars(draft)
    if failure is not None:
        raise RunError(f"{path.name} failed. {failure}\nThe details are in {executed}")


def _drop_progress_bars(path: Path) -> None:
    notebook = nbformat.read(path, 4)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":
                output.text = re.sub(r"\r[^\n]*", "", output.text)
        if "outputs" in cell:
            cell.outputs = [output for output in cell.outputs if output.get("text") != ""]
    nbformat.write(notebook, path)
