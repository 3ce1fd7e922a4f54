import sys

import pytest
import torch
from hypothesis import settings

from llm4gcl_core import cli
from tests import made_up
from tests.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's cache, answers or keys, and references are exact."""
    monkeypatch.setenv("LLM4GCL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("llm4gcl_core.cache.stages.state.on", False)
    monkeypatch.setenv("LLM4GCL_PRECISION", "float32")
    monkeypatch.setenv("LLM4GCL_DEVICE", "cpu")
    for name in (
        "LLM4GCL_ANSWERS",
        "LLM4GCL_PROGRESS",
        "LLM4GCL_API_KEY",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def graph():
    return made_up.graph()


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return made_up.model(tmp_path_factory.mktemp("bert"), "bert")


@pytest.fixture(scope="session")
def tiny_t5(tmp_path_factory):
    return made_up.model(tmp_path_factory.mktemp("t5"), "t5")


@pytest.fixture(scope="session")
def hub():
    """Passes a real model's name through, or skips if the model cannot be had."""
    from llm4gcl_core.errors import InputError
    from llm4gcl_core.pretrained import revision

    def require(name):
        try:
            revision(name)
        except InputError:
            pytest.skip(f"{name} cannot be downloaded")
        return name

    return require


@pytest.fixture(scope="session")
def downloaded():
    """Skips unless a data set's files are in the download folder."""
    from llm4gcl_core.files import data_dir

    def require(name):
        if not (data_dir() / name).is_dir():
            pytest.skip(f"{name} has not been downloaded")
        return name

    return require


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `llm4gcl` in this process. Returns its output, or raises SystemExit if it fails."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["llm4gcl", *map(str, words)])
        try:
            cli.main()
        except SystemExit as ended:
            if ended.code:
                raise
        return capsys.readouterr().out

    return run
