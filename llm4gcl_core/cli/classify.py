"""`classify`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import llm4gcl_core as gcl
from llm4gcl_core.cli.app import TextModel, command, without_none
from llm4gcl_core.cli.augment import (
    Classes,
    DryRun,
    Endpoint,
    Model,
    Prompts,
    class_names,
    counts,
    preview,
    required_out,
)
from llm4gcl_core.cli.graphs import Dataset, Reading


@command("classify")
def classify(
    dataset: Dataset,
    reading: Reading,
    endpoint: Endpoint,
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
            required_out(out), TABLE_FORMATS, [Path(dataset), Path(llm.removeprefix("recorded:"))]
        )
    graph, source = gcl.load_graph(dataset, **reading), gcl.load_llm(llm, **endpoint)
    pairs = zip(graph.ids, graph.labels.tolist(), strict=True)
    known = {node: graph.class_names[label] for node, label in pairs if use_labels and label >= 0}
    job = Classification(
        graph, source, budget, seed, classes=class_names(classes), known=known, prompts=prompts,
        **without_none(model=model),
    )  # fmt: skip
    if dry_run:
        return preview(source, job.requests)
    table = job.run()
    write_table(table, required_out(out))
    print(counts(table.attrs["usage"]))
    print(f"Wrote {len(table):,} labels to {out}. Spent now: ${source.spent:.4f}")
