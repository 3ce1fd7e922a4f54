"""`embed`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import llm4gcl_core as gcl
from llm4gcl_core.cli.app import TextModel, command, without_none
from llm4gcl_core.cli.graphs import Dataset, Reading


@command("embed")
def embed(
    dataset: Dataset,
    reading: Reading,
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
        x = gcl.encode_text(graph, features or "fix", seed=seed, **without_none(model=model))
        z = gcl.pretrain(graph, x, method or "alone", seed=seed, epochs=epochs)
    else:
        z = gcl.embed(graph, **without_none(model=model))
    write_vectors(graph.ids, z.numpy(), out)
    print(f"Wrote {len(z):,} vectors of {z.shape[1]} numbers to {out}")
