"""Limits and quirks of the machine."""

import os

import pytest
import torch

import llm4gcl_core as gcl
from llm4gcl_core import memory, runtime
from llm4gcl_core.data.splits import make_splits
from llm4gcl_core.evaluation import probe


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": "500000000"}),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "500000000"}),
        ("1:cpu:/\n4:memory:/docker/1f", {"memory/memory.limit_in_bytes": "500000000"}),
    ],
    ids=["container", "slurm", "version 1"],
)
def test_the_memory_check_sees_control_groups(tmp_path, monkeypatch, own, files):
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    runtime.require_memory(4e8, "This", "")
    with pytest.raises(gcl.RunError, match=r"0\.5 GB"):
        runtime.require_memory(6e8, "This", "")


def test_the_memory_check_sees_slurms_variables(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # all of the node's
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert memory.usable_memory() == 400 * 2**20


def test_the_probe_gives_the_same_classes_when_it_works_in_parts(graph, monkeypatch):
    z, splits = gcl.encode_text(graph, "shallow"), make_splits(graph, 10, 2)
    whole = probe.probe_predictions(z, graph.labels, splits, 3)
    monkeypatch.setattr(probe, "LOGITS", 200)
    assert torch.equal(probe.probe_predictions(z, graph.labels, splits, 3), whole)


@pytest.mark.parametrize("name", ["mps", "gpu", "cuda:99"])
def test_a_device_that_cannot_be_used(monkeypatch, name):
    monkeypatch.setenv("LLM4GCL_DEVICE", name)
    with pytest.raises(gcl.InputError, match="LLM4GCL_DEVICE"):
        runtime.device()


def test_an_empty_folder_is_filled_where_folders_cannot_be_replaced(graph, tmp_path, monkeypatch):
    def as_on_windows(source, target):
        if os.path.isdir(target):
            raise PermissionError(target)
        replace(source, target)

    replace = os.replace
    monkeypatch.setattr(os, "replace", as_on_windows)
    monkeypatch.setattr(os, "rename", as_on_windows)
    (tmp_path / "out").mkdir()
    gcl.save_graph(graph, tmp_path / "out")
    assert gcl.load_graph(tmp_path / "out").texts == graph.texts
