"""`embed`, and the commands that use a saved model: `transform`, `search`, `similar`, `links`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import llm4gcl_core as gcl
from llm4gcl_core.cli.app import TextModel, command
from llm4gcl_core.cli.graphs import Dataset, Reading, read_graph
from llm4gcl_core.errors import InputError, require_counts, require_known, require_seed

if TYPE_CHECKING:
    import pandas as pd
    from torch import Tensor

Saved = Annotated[Path, Argument(help="A folder from embed --save.")]
Moved = Annotated[str | None, Option(help="The text model's folder, if it has moved.")]
Count = Annotated[int, Option("-k", "--k", help="How many to find.")]
TableOut = Annotated[Path | None, Option(help="A .parquet, .csv or .xlsx file. Default: print.")]
VECTORS_OUT = Option(help="A .parquet, .csv or .npz file.")
PRINTED_WIDTH = 100


@command("embed")
def embed(
    dataset: Dataset,
    reading: Reading,
    out: Annotated[Path | None, VECTORS_OUT] = None,
    save: Annotated[Path | None, Option(help="A new folder for the model.")] = None,
    features: Annotated[str | None, Option(help="shallow, fix, mlm, tacl or giant.")] = None,
    method: Annotated[str | None, Option(help="Such as bgrl, smoothed or alone.")] = None,
    model: TextModel = None,
    epochs: Annotated[int | None, Option(help="Of the method.")] = None,
    read_all: Annotated[
        bool, Option("--read-all", help="Read every long text, not a sample.")
    ] = False,
    seed: int = 0,
) -> None:
    """Write a vector for each node: by the recommended recipe, or by --features and --method."""
    from llm4gcl_core.data.output import VECTOR_FORMATS, check_output, check_output_folder
    from llm4gcl_core.methods.registry import CONTROLS, METHODS

    require_seed(seed)
    require_counts(epochs=epochs)
    require_known("method", method or "alone", [*METHODS, *CONTROLS])
    if epochs is not None and method not in METHODS:
        raise InputError(f"--epochs needs a --method that trains: {', '.join(METHODS)}.")
    if not out and not save:
        raise InputError("Give --out for the vectors, --save for the model, or both.")
    if save and (features or method):
        raise InputError("--save keeps the recommended recipe. Leave out --features and --method.")
    if out:
        check_output(out, VECTOR_FORMATS, [Path(dataset)])
    if save:
        check_output_folder(save)
    graph = read_graph(dataset, reading)
    if features or method:
        x = gcl.encode_text(graph, features or "fix", model, seed=seed)
        z = gcl.pretrain(graph, x, method or "alone", seed=seed, epochs=epochs)
    else:
        embedder = gcl.Embedder(model, max_texts=None) if read_all else gcl.Embedder(model)
        z = embedder.fit(graph).vectors
        if save:
            embedder.save(save)
            print(f"Saved the model, which reads texts with {embedder.text_model}, to {save}")
    if out:
        _write(graph.ids, z, out)


@command("transform")
def transform(
    saved: Saved,
    nodes: Annotated[Path, Argument(help="A table of new nodes.")],
    reading: Reading,
    out: Annotated[Path, VECTORS_OUT],
    edges: Annotated[Path | None, Option(help="Their edges, to new or stored nodes.")] = None,
    model: Moved = None,
) -> None:
    """Write vectors for new nodes, in a saved model's space."""
    from llm4gcl_core.data.output import VECTOR_FORMATS, check_output

    check_output(out, VECTOR_FORMATS, [saved, nodes, edges or nodes])
    for_prompts = ("node_kind", "edge_meaning")
    options = {name: value for name, value in reading.items() if name not in for_prompts}
    embedder = gcl.Embedder.load(saved, model, lazy=True)
    ids, z = embedder.transform_with_ids(nodes, edges, **options)
    _write(ids, z, out)


@command("search")
def search(
    saved: Saved, text: str, k: Count = 10, out: TableOut = None, model: Moved = None
) -> None:
    """Find the nodes whose texts best match a text."""
    _check(out, saved)
    _show(gcl.Embedder.load(saved, model, lazy=True).search(text, k), out)


@command("similar")
def similar(saved: Saved, node: str, k: Count = 10, out: TableOut = None) -> None:
    """Find the nodes that are closest to the one with this id."""
    _check(out, saved)
    _show(gcl.Embedder.load(saved, lazy=True).similar(node, k), out)


@command("links")
def links(
    saved: Saved,
    k: Annotated[int, Option("-k", "--k", help="How many for each node.")] = 10,
    pairs: Annotated[Path | None, Option(help="Score this table's pairs instead.")] = None,
    out: TableOut = None,
) -> None:
    """Suggest new links, and say how well hidden edges were found."""
    import pandas as pd

    from llm4gcl_core.data.from_tables import read_pairs
    from llm4gcl_core.data.options import ReadOptions

    _check(out, saved, pairs or saved)
    embedder = gcl.Embedder.load(saved, lazy=True)
    if pairs:
        ends = pd.Index(embedder.ids).to_numpy()[read_pairs(pairs, embedder.ids, ReadOptions())]
        table = pd.DataFrame({"source": ends[0], "target": ends[1]})
        table["score"] = embedder.link_scores(table)
    else:
        table = embedder.suggest_links(k)
    report = embedder.link_report().round(1).to_string()
    print(f"On edges that were hidden, in percent:\n{report}", file=sys.stderr)
    _show(table, out)


def _write(ids: list[str], z: "Tensor", out: Path) -> None:
    from llm4gcl_core.data.output import write_vectors

    write_vectors(ids, z.numpy(), out)
    print(f"Wrote {len(z):,} vectors of {z.shape[1]} numbers to {out}")


def _check(out: Path | None, *inputs: Path) -> None:
    from llm4gcl_core.data.output import TABLE_FORMATS, check_output

    if out:
        check_output(out, TABLE_FORMATS, inputs)


def _show(table: "pd.DataFrame", out: Path | None) -> None:
    from llm4gcl_core.data.output import write_table

    if out:
        write_table(table, out)
        print(f"Wrote {len(table):,} rows to {out}")
        return
    print(*table.columns, sep="\t")
    for *cells, score in table.itertuples(index=False):
        # Line breaks and a terminal's control codes would garble the table.
        plain = ("".join(c if c.isprintable() else " " for c in cell) for cell in cells)
        print(*(cell[:PRINTED_WIDTH] for cell in plain), f"{score:.4f}", sep="\t")
