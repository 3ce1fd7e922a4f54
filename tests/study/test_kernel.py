"""Each notebook of a run has a kernel of its own."""

import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil
import pytest
from nbformat import v4


@pytest.fixture
def write(tmp_path, monkeypatch):
    def notebook(name, source):
        cells = [v4.new_code_cell("", metadata={"tags": ["parameters"]}), v4.new_code_cell(source)]
        spec = {"name": "python3", "language": "python", "display_name": "Python 3"}
        nbformat.write(v4.new_notebook(cells=cells, metadata={"kernelspec": spec}), folder / name)

    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "notebooks"
    folder.mkdir()
    return notebook


def test_a_notebook_sees_this_process_and_nothing_of_the_notebook_before(
    write, command, monkeypatch
):
    write("10_first.ipynb", "import llm4gcl_core.methods.gbt as gbt\ngbt.CHANGED = True")
    write(
        "11_second.ipynb",
        "import os, matplotlib.pyplot as plt, llm4gcl_core.methods.gbt as gbt\n"
        "assert not hasattr(gbt, 'CHANGED')\n"
        "open('seen', 'w').write(os.environ['SET_LATER'])\n"
        "plt.plot([1, 2]);",
    )
    for value in ("once", "again"):
        monkeypatch.setenv("SET_LATER", value)
        command("run", "10", "11", "--out", "out")
        assert Path("seen").read_text() == value
    (plot,) = nbformat.read("out/notebooks/11_second.ipynb", 4).cells[-1].outputs
    assert "image/png" in plot.data


def test_a_kernel_that_dies_is_an_error(write, command):
    write("10_dies.ipynb", "import os\nos._exit(1)")
    with pytest.raises(SystemExit, match="Its kernel died"):
        command("run", "10", "--out", "out")


def test_a_kernel_ends_when_its_run_is_killed(write):
    source = "import os, time\nos.mkdir(f'pid-{os.getpid()}')\ntime.sleep(120)"
    write("10_waits.ipynb", source)
    code = "from llm4gcl_core.cli import main; main()"
    with subprocess.Popen([sys.executable, "-c", code, "run", "10", "--out", "out"]) as run:
        while run.poll() is None and not list(Path().glob("pid-*")):
            time.sleep(0.1)
        kernel = psutil.Process(int(next(Path().glob("pid-*")).name[4:]))
        run.kill()
    assert not psutil.wait_procs([kernel], 30)[1] or kernel.status() == psutil.STATUS_ZOMBIE
