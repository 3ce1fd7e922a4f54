"""An `Embedder` on disk: JSON, Parquet and safetensors, and nothing that runs."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from llm4gcl_core.data import TextGraph
from llm4gcl_core.data.graph import UNLABELLED
from llm4gcl_core.data.output import check_output_folder
from llm4gcl_core.encoders.fit import Frozen
from llm4gcl_core.errors import InputError
from llm4gcl_core.files import atomic
from llm4gcl_core.recipes.space import Space

FORMAT = 1
ABOUT, NODES, TENSORS = "embedder.json", "nodes.parquet", "tensors.safetensors"


@dataclass
class Fitted:
    text_model: Frozen
    space: Space
    link_model: dict[str, Any] | None = None  # once it has been learnt


def write_model(fitted: Fitted, folder: Path) -> None:
    folder = folder.expanduser()
    check_output_folder(folder)
    graph = fitted.space.graph
    parts = {**fitted.space.parts(), "edge_index": graph.edge_index, "edge_weights": graph.weights}
    tensors = {name: part.contiguous() for name, part in parts.items() if isinstance(part, Tensor)}
    about = {
        "format": FORMAT,
        "name": graph.name,
        "text_model": asdict(fitted.text_model),
        "link_model": fitted.link_model,
        "space": {name: part for name, part in parts.items() if name not in tensors},
    }
    with atomic(folder) as draft:
        draft.mkdir()
        save_file(tensors, draft / TENSORS)
        pd.DataFrame({"id": graph.ids, "text": graph.texts}).to_parquet(draft / NODES)
        (draft / ABOUT).write_text(json.dumps(about), encoding="utf-8")


def read_model(folder: Path) -> Fitted:
    if not (folder / ABOUT).is_file():
        raise InputError(f"{folder} is not a saved Embedder: it has no {ABOUT}.")
    try:
        about = json.loads((folder / ABOUT).read_bytes())
        found = about["format"]
        fitted = _read_parts(folder, about) if found == FORMAT else None
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(f"The saved Embedder in {folder} is damaged: {error!r}") from error
    if fitted is None:
        raise InputError(
            f"{folder} has format {found}, and this release reads format {FORMAT}. "
            "Upgrade llm4gcl-core."
        )
    return fitted


def _read_parts(folder: Path, about: dict[str, Any]) -> Fitted:
    parts, nodes = about["space"] | load_file(folder / TENSORS), pd.read_parquet(folder / NODES)
    if len(nodes) != len(parts["vectors"]):
        raise ValueError(f"{NODES} has {len(nodes)} rows for {len(parts['vectors'])} vectors")
    graph = TextGraph(
        ids=nodes["id"].tolist(),
        texts=nodes["text"].tolist(),
        edge_index=parts["edge_index"],
        labels=torch.full((len(nodes),), UNLABELLED),
        class_names=[],
        name=about["name"],
        weights=parts["edge_weights"],
    )
    space = Space.from_parts(graph, parts)
    return Fitted(Frozen(**about["text_model"]), space, about["link_model"])
