"""The `llm4gcl` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import functools
import gc
import inspect
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import llm4gcl_core as gcl
from llm4gcl_core.errors import InputError, RunError

if TYPE_CHECKING:
    from llm4gcl_core.llm import LLM, Request

app = typer.Typer(
    help="Find out what language models do for graphs of text.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Dataset = Annotated[str, Argument(help="A data set's name, or a folder with nodes.* and edges.*.")]
Model = Annotated[str, Option(help="An endpoint's model, local:NAME, recorded or recorded:FILE.")]
Classes = Annotated[
    list[str] | None, Option(help="Class names: comma-separated, or one for each --classes.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Show prompts, tokens and cost. Send nothing.")]
Prompts = Annotated[Path | None, Option(help="A folder of templates to use instead.")]
TextModel = Annotated[str | None, Option(help="A Hugging Face text encoder, or its folder.")]
Options = dict[str, Any]


def _option(kind: Any, text: str) -> Any:
    return Annotated[kind | None, Option(help=text)]


GROUPS = {
    "reading": {
        "id_column": _option(str, "The nodes' id column."),
        "text_column": _option(list[str], "The text column. Repeat it to join several."),
        "label_column": _option(str, "The class column."),
        "split_column": _option(str, "The column of train, val and test."),
        "source_column": _option(str, "The column of each edge's first node."),
        "target_column": _option(str, "The column of each edge's second node."),
        "encoding": _option(str, "The files' encoding, if it is not UTF-8."),
        "drop_unknown_edges": _option(bool, "Leave out edges to unknown nodes."),
        "exact_labels": _option(bool, "Accept classes that differ only in case or the like."),
        "node_kind": _option(str, "For prompts: what a node is, such as 'ticket'."),
        "edge_meaning": _option(str, "For prompts: why two nodes are linked."),
    },
    "endpoint": {
        "base_url": _option(str, "An OpenAI-compatible endpoint. Default: OpenAI."),
        "max_cost": _option(float, "The most to spend, in US dollars. Default: 5."),
        "price": _option(tuple[float, float], "US dollars per million tokens, in and out."),
        "concurrency": _option(int, "Requests in flight. Default: 48."),
        "timeout": _option(float, "Seconds to wait for an answer. Default: 120."),
        "context": _option(int, "The tokens that a prompt and its answer may take."),
        "max_tokens": _option(int, "The longest answer."),
    },
}


def command(name: str, **settings: Any) -> Callable[[Callable], Callable]:
    """Register a command. A parameter named for a group stands for all that group's options."""

    def register(function: Callable) -> Callable:
        own = inspect.signature(function).parameters
        groups = {group: options for group, options in GROUPS.items() if group in own}

        @functools.wraps(function)
        def call(**given: Any) -> None:
            for group, options in groups.items():
                values = {option: given.pop(option) for option in options}
                given[group] = _given(**values)
            function(**given)

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [p.replace(kind=keyword) for p in own.values() if p.name not in groups]
        parameters += [
            inspect.Parameter(option, keyword, default=None, annotation=annotation)
            for options in groups.values()
            for option, annotation in options.items()
        ]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {p.name: p.annotation for p in parameters}
        return app.command(name, **settings)(call)

    return register


def _given(**values: Any) -> Options:
    return {name: value for name, value in values.items() if value is not None}


@command("run", context_settings={"ignore_unknown_options": True})
def run(
    reading: Options,
    endpoint: Options,
    words: Annotated[list[str] | None, Argument(metavar="[NUMBER]... [-p NAME VALUE]...")] = None,
    profile: Annotated[
        str | None, Option(help="quick (default), standard, paper or a file.")
    ] = None,
    dataset: Annotated[list[str] | None, Option(help="A name or a folder. Repeatable.")] = None,
    llm: Annotated[str | None, Option(help="The model of notebooks 03 and 08.")] = None,
    out: Annotated[str | None, Option(help="Default: runs/<profile>.")] = None,
    jobs: Annotated[int | None, Option(help="Run trials in this many processes.")] = None,
    scheduler: Annotated[str | None, Option(help="Run trials on this Dask cluster.")] = None,
) -> None:
    """Run notebooks (default: 01 to 08). -p NAME VALUE sets one of their parameters."""
    from llm4gcl_core.study.notebooks import run_notebooks
    from llm4gcl_core.study.tables import Grid

    if jobs and scheduler:
        raise InputError("Give --jobs or --scheduler, not both.")
    numbers, parameters = _numbers_and_parameters(words or [])
    parameters |= {
        name: endpoint.pop(name) for name in ("base_url", "max_cost") if name in endpoint
    }
    parameters |= _given(profile=profile, dataset=dataset, llm=llm, out=out, jobs=jobs)
    parameters |= _given(
        scheduler=scheduler, read_options=reading or None, llm_options=endpoint or None
    )
    for folder, saved in run_notebooks(numbers, parameters):
        for exhibit, rows in saved.exhibits if saved else []:
            if isinstance(exhibit, Grid):
                print(f"\n{exhibit.text(rows)}")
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
    from llm4gcl_core.study.report import redraw

    redraw(folder)
    print(f"Written to {folder}: report.html and figures/")


@command("init")
def init(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Copy the notebooks to DIR/notebooks. `run` in DIR then uses those."""
    from llm4gcl_core.study.notebooks import copy_notebooks

    print(f"The notebooks are in {copy_notebooks(folder)}")


@command("inspect")
def inspect_graph(
    dataset: Dataset, reading: Options, as_json: Annotated[bool, Option("--json")] = False
) -> None:
    """Show what was read and merged: classes, degrees, homophily and text lengths."""
    from llm4gcl_core.data.summary import summarise

    summary = summarise(gcl.load_graph(dataset, **reading))
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    for name, value in summary.items():
        if isinstance(value, dict) and value:
            print(
                f"{name.replace('_', ' ')}:", *(f"  {k}: {v}" for k, v in value.items()), sep="\n"
            )
        elif value is not None and value != {}:
            print(f"{name.replace('_', ' ')}: {value}")


@command("embed")
def embed(
    dataset: Dataset,
    reading: Options,
    out: Annotated[Path, Option(help="A .parquet, .csv or .npz file.")],
    features: Annotated[str | None, Option(help="shallow, fix, mlm, tacl or giant.")] = None,
    method: Annotated[str | None, Option(help="Such as bgrl, smoothed or alone.")] = None,
    model: TextModel = None,
    epochs: Annotated[int | None, Option(help="Of the method.")] = None,
    seed: int = 0,
) -> None:
    """Write a vector for each node: by the recommended recipe, or by --features and --method."""
    from llm4gcl_core.data.output import VECTOR_FORMATS, check_output, write_vectors
    from llm4gcl_core.errors import require_known
    from llm4gcl_core.methods.registry import CONTROLS, METHODS

    check_output(out, VECTOR_FORMATS, [Path(dataset)])
    require_known("method", method or "alone", [*METHODS, *CONTROLS])
    graph = gcl.load_graph(dataset, **reading)
    if features or method:
        x = gcl.encode_text(graph, features or "fix", seed=seed, **_given(model=model))
        z = gcl.pretrain(graph, x, method or "alone", seed=seed, epochs=epochs)
    else:
        z = gcl.embed(graph, **_given(model=model))
    write_vectors(graph.ids, z.numpy(), out)
    print(f"Wrote {len(z):,} vectors of {z.shape[1]} numbers to {out}")


@command("augment")
def augment(
    dataset: Dataset,
    reading: Options,
    endpoint: Options,
    llm: Model,
    out: Annotated[Path | None, Option(help="A new folder.")] = None,
    text: Annotated[str | None, Option(help="The prompt for texts: sas, idr or sar.")] = None,
    structure: Annotated[bool, Option("--structure", help="Drop and add edges (GSA).")] = False,
    append: Annotated[bool, Option("--append", help="Keep each node's own text too.")] = False,
    neighbours: Annotated[int, Option(help="How many sas and sar show.")] = 10,
    candidates: Annotated[int, Option(help="Edges that a node may drop, and may add.")] = 20,
    classes: Classes = None,
    prompts: Prompts = None,
    dry_run: DryRun = False,
) -> None:
    """Write the LLM's view of a graph, as a folder that every command reads."""
    from llm4gcl_core.augmentation import Augmentation
    from llm4gcl_core.data.output import check_output_folder

    if not dry_run:
        check_output_folder(_required(out))
    model = gcl.load_llm(llm, **endpoint)
    job = Augmentation(
        gcl.load_graph(dataset, **reading), model, text, structure, append=append,
        neighbours=neighbours, candidates=candidates, classes=_names(classes), prompts=prompts,
    )  # fmt: skip
    if dry_run:
        return _preview(model, job.requests)
    view = job.run()
    gcl.save_graph(view, _required(out))
    for kind, usage in view.notes["usage"].items():
        print(f"{kind}: {_counts(usage)}")
    edits = f"{view.notes['edges_dropped']:,} edges dropped, {view.notes['edges_added']:,} added"
    print(f"Wrote {out}: {edits}. Spent now: ${model.spent:.4f}")


@command("classify")
def classify(
    dataset: Dataset,
    reading: Options,
    endpoint: Options,
    llm: Model,
    out: Annotated[Path | None, Option(help="A .csv, .parquet or .xlsx file.")] = None,
    classes: Classes = None,
    budget: Annotated[float, Option(help="The share of nodes to ask about.")] = 0.05,
    use_labels: Annotated[bool, Option("--use-labels", help="Also learn from the labels.")] = False,
    model: TextModel = None,
    prompts: Prompts = None,
    seed: int = 0,
    dry_run: DryRun = False,
) -> None:
    """Label every node from class names, asking the LLM about a few."""
    from llm4gcl_core.data.output import TABLE_FORMATS, check_output, write_table
    from llm4gcl_core.recipes.classification import Classification

    if not dry_run:
        check_output(
            _required(out), TABLE_FORMATS, [Path(dataset), Path(llm.removeprefix("recorded:"))]
        )
    graph, source = gcl.load_graph(dataset, **reading), gcl.load_llm(llm, **endpoint)
    pairs = zip(graph.ids, graph.labels.tolist(), strict=True)
    known = {node: graph.class_names[label] for node, label in pairs if use_labels and label >= 0}
    job = Classification(
        graph, source, budget, seed, classes=_names(classes), known=known, prompts=prompts,
        **_given(model=model),
    )  # fmt: skip
    if dry_run:
        return _preview(source, job.requests)
    table = job.run()
    write_table(table, _required(out))
    print(_counts(table.attrs["usage"]))
    print(f"Wrote {len(table):,} labels to {out}. Spent now: ${source.spent:.4f}")


def _required(out: Path | None) -> Path:
    if out is None:
        raise InputError("Say where to write with --out, or only look with --dry-run.")
    return out


def _names(classes: list[str] | None) -> list[str] | None:
    if classes and len(classes) == 1:
        return [name.strip() for name in classes[0].split(",") if name.strip()]
    return classes or None


def _counts(usage: Options) -> str:
    return ", ".join(
        f"{n:,} {name.replace('_', ' ')}" for name, n in usage.items() if name != "cost"
    )


def _preview(llm: "LLM", requests: "list[Request]") -> None:
    for kind, request in {request.kind: request for request in reversed(requests)}.items():
        print(f"--- A sample {kind} prompt ---\n{request.prompt}\n")
    quote = llm.quote(requests)
    cost = "unknown; give --price" if quote.max_cost is None else f"up to ${quote.max_cost:.4f}"
    print(f"Requests to send: {quote.requests:,} ({quote.stored:,} more are stored or repeats)")
    print(f"Tokens: about {quote.input_tokens:,} in, and up to {quote.max_output_tokens:,} out")
    print(f"Estimated cost: {cost}\nNothing was sent.")


def main() -> None:
    # The collector would scan the libraries' objects again and again on import, and once on exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, RunError, OSError) as error:
        sys.exit(f"Error: {error}")
