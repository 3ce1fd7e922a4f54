"""`python -m benchmarks PART`, or `python -m benchmarks speed` for every ratio in one run."""

import platform
from typing import Annotated

import torch
import typer

from benchmarks import classification, debian, embedding, inputs, kernels, methods, study, text
from llm4gcl_core import runtime

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)


@app.callback()
def describe() -> None:
    """Measure the package beside plain baselines. Run it on an idle machine."""
    print(
        f"{runtime.device()}, {platform.machine()}, {torch.get_num_threads()} threads, "
        f"{runtime.precision()}, torch {torch.__version__}\n"
    )


@app.command()
def speed(graphs: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Every part beside its baseline. A graph is a name, a folder or a number of nodes."""
    graphs = graphs or ["symptoms", "17000"]
    methods.epochs(graphs)
    methods.probes(graphs[0])
    text.text_speed(graphs[0])
    inputs.requests()


for part in (
    methods.epochs, methods.probes, methods.accuracy, methods.parity, methods.scale,
    methods.million, text.text_speed, text.text_accuracy, inputs.loading, inputs.requests,
    inputs.retrieval, embedding.embeddings, embedding.pipelines, embedding.rewiring,
    embedding.arrivals, embedding.links, embedding.serving, classification.budgets,
    classification.simulated, classification.true_labels, classification.hidden_class,
    debian.debian, kernels.kernels, methods.sparse_probe, embedding.embed_speed,
    embedding.embed_scale, study.study,
):  # fmt: skip
    app.command()(part)

if __name__ == "__main__":
    app()
