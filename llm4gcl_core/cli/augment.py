"""The options that choose an LLM, `augment`, and `repair-answers`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import llm4gcl_core as gcl
from llm4gcl_core.cli.app import Options, command, option
from llm4gcl_core.cli.graphs import Dataset, Reading, read_graph
from llm4gcl_core.errors import InputError

if TYPE_CHECKING:
    from llm4gcl_core.llm import LLM, Request

Model = Annotated[str, Option(help="An endpoint's model, local:NAME, or recorded[:NAME or :FILE].")]
Classes = Annotated[
    list[str] | None, Option(help="Class names: comma-separated, or one for each --classes.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Show prompts, tokens and cost. Send nothing.")]
Prompts = Annotated[Path | None, Option(help="A folder of templates to use instead.")]
Endpoint = Annotated[
    Options,
    {
        "base_url": option(str, "An OpenAI-compatible endpoint. Default: OpenAI."),
        "max_cost": option(float, "The most to spend, in US dollars. Default: 5."),
        "price": option(tuple[float, float], "US dollars per million tokens, in and out."),
        "concurrency": option(int, "The most requests in flight. Default: 48."),
        "timeout": option(
            float, "Seconds to wait for an answer. Default: 120; 600 for a long one."
        ),
        "context": option(int, "The tokens that a prompt and a usual answer may take."),
        "max_tokens": option(int, "The longest answer, thinking included."),
        "extra_body": Annotated[
            dict | None,
            Option(help="The provider's own fields.", parser=json.loads, metavar="JSON"),
        ],
    },
]


@command("augment")
def augment(
    dataset: Dataset,
    reading: Reading,
    endpoint: Endpoint,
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
        check_output_folder(required_out(out))
    model = gcl.load_llm(llm, **endpoint)
    job = Augmentation(
        read_graph(dataset, reading), model, text, structure, append=append,
        neighbours=neighbours, candidates=candidates, classes=class_names(classes), prompts=prompts,
    )  # fmt: skip
    if dry_run:
        return preview(model, job.requests)
    view = job.run()
    gcl.save_graph(view, required_out(out))
    for kind, usage in view.notes["usage"].items():
        print(f"{kind}: {counts(usage)}")
    edits = f"{view.notes['edges_dropped']:,} edges dropped, {view.notes['edges_added']:,} added"
    print(f"Wrote {out}: {edits}. Spent now: ${model.spent:.4f}")


@command("repair-answers")
def repair_answers(store: Annotated[Path, Argument(help="An answers.sqlite.")]) -> None:
    """Rebuild a damaged answer store from what can be read. Stop other jobs first."""
    from llm4gcl_core.llm.repair import repair

    kept, copy = repair(store)
    print(f"Kept {kept:,} answers. Jobs will ask again for any others. The old file is now {copy}.")


def required_out(out: Path | None) -> Path:
    if out is None:
        raise InputError("Say where to write with --out, or only look with --dry-run.")
    return out


def class_names(classes: list[str] | None) -> list[str] | None:
    if classes and len(classes) == 1:
        return [name.strip() for name in classes[0].split(",") if name.strip()]
    return classes or None


def counts(usage: Options) -> str:
    return ", ".join(
        f"{n:,} {name.replace('_', ' ')}" for name, n in usage.items() if name != "cost"
    )


def preview(llm: "LLM", requests: "list[Request]") -> None:
    for kind, request in {request.kind: request for request in reversed(requests)}.items():
        print(f"--- A sample {kind} prompt ---\n{request.prompt}\n")
    quote = llm.quote(requests)
    cost = "unknown; give --price" if quote.max_cost is None else f"up to ${quote.max_cost:.4f}"
    print(f"Requests to send: {quote.requests:,} ({quote.stored:,} more are stored or repeats)")
    print(f"Tokens: about {quote.input_tokens:,} in, and up to {quote.max_output_tokens:,} out")
    print(f"Estimated cost: {cost}", *quote.notes, "Nothing was sent.", sep="\n")
