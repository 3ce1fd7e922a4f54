"""`classify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import llm4gcl_core as gcl
from llm4gcl_core.cli.app import TextModel, command
from llm4gcl_core.cli.augment import (
    Classes,
    DryRun,
    Endpoint,
    Prompts,
    class_names,
    counts,
    preview,
    required_out,
)
from llm4gcl_core.cli.graphs import Dataset, Reading, read_graph
from llm4gcl_core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

AnyModel = Annotated[
    str | None,
    Option(
        help="An endpoint's model, local:NAME, recorded[:NAME] or recorded:FILE. Default: none."
    ),
]
Known = Annotated[
    list[Path] | None, Option(help="A table of true labels, with id and label. Can be repeated.")
]
Worksheet = Annotated[
    Path | None, Option(help="A new table of the nodes to label next. Fill it in for --known.")
]
LabelNext = Annotated[int | None, Option(help="How many nodes to suggest. Default: one per class.")]
AllowNone = Annotated[bool, Option("--allow-none", help="No label where no class fits.")]


@command("classify")
def classify(
    dataset: Dataset,
    reading: Reading,
    endpoint: Endpoint,
    llm: AnyModel = None,
    out: Annotated[Path | None, Option(help="A .csv, .parquet or .xlsx file.")] = None,
    classes: Classes = None,
    budget: Annotated[float, Option(help="The share of nodes to ask the LLM about.")] = 0.05,
    use_labels: Annotated[bool, Option("--use-labels", help="Also learn from the labels.")] = False,
    known: Known = None,
    worksheet: Worksheet = None,
    label_next: LabelNext = None,
    allow_none: AllowNone = False,
    reuse: Annotated[bool, Option(help="Use stored answers before paying for others.")] = True,
    model: TextModel = None,
    prompts: Prompts = None,
    seed: int = 0,
    dry_run: DryRun = False,
) -> None:
    """Label every node, from class names, any true labels, and an LLM's answers about a few."""
    from llm4gcl_core.data.known_labels import read_known_labels
    from llm4gcl_core.data.output import write_table
    from llm4gcl_core.recipes.classification import Classification

    if llm is None and (endpoint or prompts or dry_run):
        raise InputError("--dry-run, --prompts and an endpoint's options need a model: add --llm.")
    if not dry_run:
        inputs = [Path(dataset), Path((llm or "").removeprefix("recorded:")), *(known or [])]
        _check_outputs(required_out(out), worksheet, inputs)
    graph = read_graph(dataset, reading)
    source = gcl.load_llm(llm, **endpoint) if llm else None
    pairs = zip(graph.ids, graph.labels.tolist(), strict=True)
    labels = {node: graph.class_names[label] for node, label in pairs if use_labels and label >= 0}
    if use_labels and not labels:
        raise InputError("--use-labels needs a graph with labels. Name them with --label-column.")
    job = Classification(
        graph, source, budget, seed, classes=class_names(classes),
        known=labels | read_known_labels(graph, known or []), allow_none=allow_none,
        label_next=label_next, reuse=reuse, model=model, prompts=prompts,
    )  # fmt: skip
    if source and dry_run:
        return preview(source, job.requests)

    table = job.run()
    write_table(table, required_out(out))
    if source:
        print(counts(table.attrs["usage"]))
    spent = source.spent if source else 0
    print(f"Wrote {table['label'].count():,} labels to {out}. Spent now: ${spent:.4f}")
    if allow_none:
        print(f"Nodes that fit no class: {table['label'].isna().sum():,}")
    _suggest(table, dict(zip(graph.ids, graph.texts, strict=True)), worksheet)
    print(_accuracy(table, has_labels=len(job.truth.nodes) > 0))


def _check_outputs(out: Path, worksheet: Path | None, inputs: list[Path]) -> None:
    from llm4gcl_core.data.output import TABLE_FORMATS, check_output

    check_output(out, TABLE_FORMATS, inputs)
    if worksheet:
        check_output(worksheet, TABLE_FORMATS, [*inputs, out])
        if worksheet.exists():
            raise InputError(f"{worksheet} exists, and may hold your labels. Choose a new name.")


def _accuracy(table: "pd.DataFrame", has_labels: bool) -> str:
    if not has_labels:
        return "The accuracy is unknown without true labels, and confidence only ranks the nodes."
    if table.attrs["accuracy"] is None:
        return "No label had to be guessed."
    low, high = table.attrs["accuracy_interval"]
    return (
        f"Estimated accuracy of the guessed labels: {table.attrs['accuracy']:.0f}% "
        f"({low:.0f} to {high:.0f})."
    )


def _suggest(table: "pd.DataFrame", texts: dict[str, str], worksheet: Path | None) -> None:
    import pandas as pd

    from llm4gcl_core.data.output import write_table

    ids = table.attrs["label_next"]
    if worksheet:
        rows = pd.DataFrame({"id": ids, "label": "", "text": [texts[node] for node in ids]})
        write_table(rows, worksheet)
        print(f"Fill in the {len(ids)} labels of {worksheet}, and pass it as --known.")
    elif ids:
        print("Most worth labelling next (--worksheet FILE writes them out):")
        for node in ids:
            print(f"  {node!r}: {texts[node][:70]!r}")
