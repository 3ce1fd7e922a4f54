import json

import pytest

from llm4gcl_core.study import Study
from tests import made_up

CLASSES = ("$x_1 & <b>50%", "=1+1", "_007")


@pytest.fixture
def folder(tmp_path):
    return made_up.folder(tmp_path / "my <i>graph_$1$", classes=CLASSES)


@pytest.fixture
def tiny(folder, tmp_path, tiny_bert):
    """Parameters at which any notebook takes seconds."""
    return {
        "dataset": str(folder), "out": str(tmp_path / "out"), "seeds": 1, "splits": 2, "epochs": 2,
        "hidden": [8, 8], "model": tiny_bert, "max_steps": 1,
    }  # fmt: skip


@pytest.fixture
def study(tiny):
    return lambda **changes: Study("01_test", "A test", tiny | changes)


@pytest.fixture
def run(command):
    def with_parameters(*words, **parameters):
        pairs = (("-p", name, json.dumps(value)) for name, value in parameters.items())
        return command("run", *words, *(word for pair in pairs for word in pair))

    return with_parameters
