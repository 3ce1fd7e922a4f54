import ast
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import llm4gcl_core as gcl
from tests import made_up

LAYERS = (
    "errors", "interrupts", "files", "progress", "provenance", "memory", "runtime",
    "fast_layers", "pretrained",
    "chat", "training", "data", "cache", "maths", "llm", "encoders", "augmentation", "methods",
    "evaluation", "recipes", "gnp", "study", "cli",
)  # fmt: skip


@pytest.fixture
def folder(tmp_path):
    return made_up.folder(tmp_path / "graph")


def test_imports_run_one_way():
    package = Path(gcl.__file__).parent
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = LAYERS.index(path.relative_to(package).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("llm4gcl_core"):
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert max(map(LAYERS.index, used)) <= own, path


def test_help_does_not_import_the_heavy_libraries():
    check = "import sys, llm4gcl_core.cli; sys.exit(bool({'torch', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_inspect(command, folder, graph):
    summary = json.loads(
        command("inspect", folder, "--json", "--text-column", "id", "--text-column", "text")
    )
    assert (summary["nodes"], summary["edges"], summary["classes"]) == (90, graph.num_edges, 3)
    assert summary["words_per_text"]["max"] == 8
    assert "  fruit: 30" in command("inspect", folder)


def test_embed_writes_the_same_in_each_format(command, folder, graph, tmp_path):
    for name in ("z.parquet", "z.csv", "z.npz"):
        command(
            "embed",
            folder,
            "--features",
            "shallow",
            "--method",
            "smoothed",
            "--out",
            tmp_path / name,
        )
    expected, arrays = (
        gcl.pretrain(graph, gcl.encode_text(graph, "shallow"), "smoothed"),
        np.load(tmp_path / "z.npz"),
    )
    for table in (
        pd.read_parquet(tmp_path / "z.parquet").set_index("id"),
        pd.read_csv(tmp_path / "z.csv", index_col="id"),
        pd.DataFrame(arrays["vectors"], arrays["ids"]),
    ):
        assert list(table.index) == graph.ids
        np.testing.assert_allclose(table, expected, atol=1e-6)


def test_outputs_never_replace_inputs(command, folder, server):
    with pytest.raises(SystemExit, match="an input"):
        command("embed", folder, "--out", folder / "nodes.csv")
    with pytest.raises(SystemExit, match="not empty"):
        command(
            "augment",
            folder,
            "--llm",
            "m",
            "--base-url",
            server.url,
            "--text",
            "sas",
            "--out",
            folder,
        )
    assert not server.requests


def test_augment_previews_then_writes_a_graph(command, folder, graph, server, tmp_path):
    words = [
        "augment",
        folder,
        "--llm",
        "gpt-4o-mini",
        "--base-url",
        server.url,
        "--text",
        "idr",
        "--structure",
    ]
    preview = command(*words, "--dry-run", "--node-kind", "toy")
    assert f'Here is a toy: "{graph.texts[0]}"' in preview
    assert "Requests to send: 180" in preview
    with pytest.raises(SystemExit, match="max_cost"):
        command(*words, "--max-cost", "0.02", "--out", tmp_path / "view")  # enough for idr alone
    assert not server.requests

    command(*words, "--out", tmp_path / "view")
    view = gcl.load_graph(tmp_path / "view")
    assert view.ids == graph.ids
    assert view.labels.equal(graph.labels)
    assert view.texts[0].endswith("cat and plum.")
    assert "Requests to send: 0" in command(*words, "--dry-run")


def test_a_graph_without_labels_can_be_embedded_and_classified(
    command, folder, server, tiny_bert, tmp_path
):
    pd.read_csv(folder / "nodes.csv").drop(columns="label").to_csv(
        folder / "nodes.csv", index=False
    )
    command("embed", folder, "--model", tiny_bert, "--out", tmp_path / "z.npz")
    assert len(np.load(tmp_path / "z.npz")["vectors"]) == 90
    words = [
        "classify",
        folder,
        "--llm",
        "m",
        "--base-url",
        server.url,
        "--model",
        tiny_bert,
        "--out",
        tmp_path / "labels.csv",
    ]
    with pytest.raises(SystemExit, match="--classes"):
        command(*words)
    command(*words, "--classes", "red, green", "--budget", "0.2")
    table = pd.read_csv(tmp_path / "labels.csv")
    assert list(table) == ["id", "label", "confidence"]
    assert (len(table), set(table["label"]), len(server.requests)) == (90, {"red", "green"}, 18)
