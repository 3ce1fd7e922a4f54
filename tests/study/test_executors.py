import threading
import time

import pandas as pd
import psutil
from distributed import LocalCluster

from llm4gcl_core.files import cache_dir
from llm4gcl_core.study import Trial


def results(study, folder, monkeypatch, cache, **options):
    monkeypatch.setenv("LLM4GCL_CACHE", str(cache))
    trials = [
        Trial(str(folder), method, seed=seed) for method in ("gbt", "gcn") for seed in range(6)
    ]
    return study(**options).run(trials).drop(columns=["seconds", "outcomes"])


def test_local_processes(study, folder, monkeypatch, tmp_path):
    expected = results(study, folder, monkeypatch, tmp_path / "a")
    pd.testing.assert_frame_equal(
        results(study, folder, monkeypatch, tmp_path / "b", jobs=2), expected
    )
    assert len(list((tmp_path / "b/stages/features").glob("*/seconds"))) == 1


def test_a_cluster_gives_the_same_results_when_a_worker_is_killed(
    study, folder, monkeypatch, tmp_path
):
    def kill_one_midway():
        while len(list(cache_dir().glob("stages/embeddings/*/seconds"))) < 2:
            time.sleep(0.01)
        worker.kill()

    expected = results(study, folder, monkeypatch, tmp_path / "a")
    monkeypatch.setenv("LLM4GCL_CACHE", str(tmp_path / "b"))
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        worker = psutil.Process(cluster.workers[0].pid)
        threading.Thread(target=kill_one_midway, daemon=True).start()
        found = results(
            study, folder, monkeypatch, tmp_path / "b", scheduler=cluster.scheduler_address
        )
        assert not worker.is_running()
    pd.testing.assert_frame_equal(found, expected)
