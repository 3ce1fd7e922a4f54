"""The options that read a graph, and `inspect`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import llm4gcl_core as gcl
from llm4gcl_core.cli.app import Options, command, option

if TYPE_CHECKING:
    from llm4gcl_core.data import TextGraph

Dataset = Annotated[
    str, Argument(help="A data set's name, a file, or a folder with nodes.* and edges.*.")
]
Reading = Annotated[
    Options,
    {
        "id_column": option(str, "The nodes' id column."),
        "text_column": option(list[str], "The text column. Repeat it to join several."),
        "label_column": option(str, "The class column."),
        "split_column": option(str, "The column of train, val and test."),
        "source_column": option(str, "The column of each edge's first node."),
        "target_column": option(str, "The column of each edge's second node."),
        "neighbour_column": option(str, "The column that lists each node's neighbours."),
        "weight_column": option(str, "The column of the edges' weights."),
        "encoding": option(str, "The encoding of the files that are not UTF-8."),
        "drop_unknown_edges": option(bool, "Leave out edges to unknown nodes."),
        "exact_labels": option(bool, "Take each label as a class, whatever it looks like."),
        "node_kind": option(str, "For prompts: what a node is, such as 'ticket'."),
        "edge_meaning": option(str, "For prompts: why two nodes are linked."),
    },
]


def read_graph(dataset: str, reading: Options) -> "TextGraph":
    """Load a command's graph, and say what was used, ignored and dropped."""
    from llm4gcl_core.data.summary import describe_reading

    graph = gcl.load_graph(dataset, **reading)
    print(describe_reading(graph), file=sys.stderr)
    return graph


@command("inspect")
def inspect_graph(
    dataset: Dataset, reading: Reading, as_json: Annotated[bool, Option("--json")] = False
) -> None:
    """Show what was used, ignored and dropped, with classes, degrees and text lengths."""
    from llm4gcl_core.data.summary import reading_report, summarise

    summary = summarise(gcl.load_graph(dataset, **reading))
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    summary["read"] = reading_report(summary["read"])
    for name, value in summary.items():
        if isinstance(value, dict) and value:
            print(
                f"{name.replace('_', ' ')}:", *(f"  {k}: {v}" for k, v in value.items()), sep="\n"
            )
        elif value is not None and value != {}:
            print(f"{name.replace('_', ' ')}: {value}")
