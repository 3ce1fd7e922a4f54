import json
import threading
import time

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from distributed import LocalCluster

import llm4gcl_core as gcl
from llm4gcl_core import progress, study
from llm4gcl_core.files import cache_dir
from llm4gcl_core.llm import Request
from llm4gcl_core.methods import gbt
from llm4gcl_core.study.results import as_saved


def test_a_grid_is_crossed_with_its_cases_and_its_values_are_named():
    rows = study.sweep(
        lambda a, b, f: {"sum": f(a) + b} if b else None,
        [{"a": 1}, {"a": -2}], b=[0, 10, 10], f={"same": int, "size": abs},
    )  # fmt: skip
    assert rows.drop(columns="settings").to_numpy().tolist() == [
        [1, 10, "same", 11], [1, 10, "size", 11], [-2, 10, "same", 8], [-2, 10, "size", 12],
    ]  # fmt: skip
    with pytest.raises(gcl.InputError, match="both be called '<lambda>'"):
        study.sweep(dict, f=[lambda: 1, lambda: 2])


def test_tensors_and_an_index_survive():
    def trial():
        return pd.DataFrame(
            {"loss": [torch.tensor(0.5)], "z": [torch.ones(2, 2)]}, pd.Index(["a"], name="class")
        )

    (row,) = as_saved(study.sweep(trial)).to_dict("records")
    assert (row["class"], row["loss"], np.stack(row["z"]).tolist()) == ("a", 0.5, [[1, 1], [1, 1]])


def test_rows_carry_the_settings_that_were_in_force(graph, tiny_bert):
    def trial(lr):
        x = gcl.encode_text(graph, "fix", tiny_bert)
        return gcl.evaluate(graph, gcl.pretrain(graph, x, "gbt", lr=lr, epochs=1), splits=1)

    rows = study.sweep(trial, lr=[None, 0.5])
    first, second = map(json.loads, rows["settings"])
    assert (first["pretrain"][0]["lr"], second["pretrain"][0]["lr"]) == (1e-3, 0.5)
    assert first["encode_text"][0]["model"] == "bert0"
    assert rows["outcomes"][0].shape == (90,)


def test_no_trial_has_a_cost_limit_of_its_own(server):
    def ask(llm):
        return {"text": (llm or gcl.load_llm("m", server.url)).ask([Request("a", 5)])[0].text}

    with pytest.raises(gcl.RunError, match="Load it before the sweep"):
        study.sweep(ask, llm=[None])
    with pytest.raises(gcl.InputError, match="before the sweep"):
        study.sweep(ask, llm=gcl.load_llm("m", server.url), jobs=2)
    assert not server.requests
    assert len(study.sweep(ask, llm=gcl.load_llm("m", server.url))) == len(server.requests) == 1


def test_a_log_gets_plain_lines_that_name_the_work(graph, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)

    def trial(seed):
        gcl.pretrain(graph, torch.rand(90, 4), "gbt", seed=seed, epochs=2)

    study.sweep(trial, seed=[7])
    lines = [line.split(" in ")[0] for line in capsys.readouterr().err.split("\n")]
    assert lines == [
        "1/1 7: training GBT: 1 of 2",
        "1/1 7: training GBT: 2 of 2",
        "sweeping trial: 1 of 1",
        "",
    ]


@pytest.fixture
def results(graph, monkeypatch, tmp_path):
    """Sweeps a method that workers cannot import, each time with an empty cache."""

    class Halved(gbt.GBT):
        def loss(self, first, second):
            return super().loss(first, second) / 2

    def trial(method, seed):
        x = gcl.encode_text(graph, "shallow")
        z = gcl.pretrain(graph, x, method, seed=seed, epochs=2, hidden=8)
        return gcl.evaluate(graph, z, splits=1).assign(threads=torch.get_num_threads())

    def sweep(cache, **workers):
        monkeypatch.setenv("LLM4GCL_CACHE", str(tmp_path / cache))
        gcl.use_cache()
        return study.sweep(trial, method=["bgrl", Halved], seed=range(6), **workers)

    return sweep


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.drop(columns="threads"), expected.drop(columns="threads"))


def test_local_processes(results, monkeypatch):
    assert_same(results("a"), results("b", jobs=2))
    assert len(list(cache_dir().glob("stages/text_features/*[!k]"))) == 1
    monkeypatch.setattr(gbt, "barlow_twins", lambda a, b, _: (a - b).square().mean())
    with pytest.raises(gcl.RunError, match="reaches no worker"):
        results("b", jobs=2)


def test_a_cluster_gives_the_same_results_when_a_worker_is_killed(results, tmp_path, monkeypatch):
    def kill_one_midway():
        while len(list(tmp_path.glob("b/stages/embeddings/*[!k]"))) < 2:
            time.sleep(0.01)
        worker.kill()

    expected = results("a")
    monkeypatch.setenv("LLM4GCL_CACHE", str(tmp_path / "b"))
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        worker = psutil.Process(cluster.workers[0].pid)
        threading.Thread(target=kill_one_midway, daemon=True).start()
        shared = results("b", scheduler=cluster.scheduler_address)
        assert not worker.is_running()
        cluster.scale(1)
        while len(cluster.scheduler.workers) != 1 or len(cluster.workers) != 1:
            time.sleep(0.05)
        alone = results("b", scheduler=cluster.scheduler_address)
    assert_same(shared, expected)
    cores = joblib.cpu_count(only_physical_cores=True)
    assert (set(shared["threads"]), set(alone["threads"])) == ({max(1, cores // 2)}, {cores})
