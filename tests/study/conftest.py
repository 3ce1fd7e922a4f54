import json
from itertools import count

import pytest

from llm4gcl_core.study.notebooks import code_cells, find_notebooks
from llm4gcl_core.study.redraw import headless_shell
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
def run(command):
    def with_parameters(*words, **parameters):
        pairs = (("-p", name, json.dumps(value)) for name, value in parameters.items())
        return command("run", *words, *(word for pair in pairs for word in pair))

    return with_parameters


class Lab:
    """A notebook as JupyterLab runs it: cells with ids, in any order, in this process."""

    def __init__(self, shell):
        self.shell, self.variables, self.new_ids = shell, shell.user_ns, count(100)

    def open(self, number, **parameters):
        self.cells = code_cells(find_notebooks()[number])
        self.edit_parameters(**parameters)
        return self

    def edit_parameters(self, **parameters):
        declared = {k: v for k, v in parameters.items() if f"\n{k} = " in self.cells[1]}
        self.cells[1] += "".join(f"\n{name} = {value!r}" for name, value in declared.items())

    def run(self, *positions):
        for position in positions or range(len(self.cells)):
            self.execute(self.cells[position], position % len(self.cells))
        return self

    def execute(self, source, position=None):
        cell_id = str(next(self.new_ids) if position is None else position)
        self.shell.run_cell(source, store_history=True, cell_id=cell_id).raise_error()

    def verdicts(self):
        rows = self.variables["run"].gathered().verdicts
        return dict(zip(rows["claim"], rows["verdict"], strict=True))


@pytest.fixture
def lab(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with headless_shell() as shell:
        yield Lab(shell)
