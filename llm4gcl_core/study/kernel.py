"""A fresh Jupyter kernel for each notebook of a run, without importing the libraries each time."""

import asyncio
import multiprocessing
import os
import sys
import threading
from multiprocessing.process import BaseProcess
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner
from traitlets import default

from llm4gcl_core import runtime

PRELOADED = [
    "llm4gcl_core.study", "llm4gcl_core.recipes", "llm4gcl_core.gnp", "llm4gcl_core.study.kernel",
    "sentence_transformers", "ipykernel.kernelapp",
]  # fmt: skip


class OwnKernel(AsyncKernelManager):
    """This interpreter, whatever kernels the user has registered."""

    @default("kernel_spec_manager")
    def _only_the_native_kernel(self) -> KernelSpecManager:
        return KernelSpecManager(kernel_dirs=[])

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # CUDA and macOS's frameworks do not survive a fork, and Windows has none.
        if sys.platform == "linux" and runtime.device().type == "cpu":
            self.provisioner = Forking(kernel_spec=self.kernel_spec, parent=self)

    async def _async_interrupt_kernel(self) -> None:
        """A shutdown begins with this. A kernel that is still replying would log it as an error."""
        await asyncio.sleep(0.1)
        await super()._async_interrupt_kernel()


class Forking(LocalProvisioner):
    """Forks the kernel from a process that has done nothing but import."""

    async def launch_kernel(self, cmd: list[str], **kwargs: Any) -> Any:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        arguments = cmd[cmd.index("-f") :]
        process = context.Process(target=_serve, args=(arguments, kwargs["env"]))
        process.start()
        vars(self).update(process=_AsPopen(process), pid=process.pid, pgid=process.pid)
        return self.connection_info


class _AsPopen:
    """What `LocalProvisioner` asks of its process."""

    stdin = stdout = stderr = None

    def __init__(self, process: BaseProcess) -> None:
        self.process, self.kill, self.terminate = process, process.kill, process.terminate

    def poll(self) -> int | None:
        return self.process.exitcode

    def wait(self) -> int | None:
        self.process.join()
        return self.process.exitcode

    def send_signal(self, number: int) -> None:
        if self.process.pid and self.process.is_alive():
            os.kill(self.process.pid, number)


def _serve(arguments: list[str], environment: dict[str, str]) -> None:
    import matplotlib
    from ipykernel.kernelapp import IPKernelApp

    os.setsid()  # as Jupyter does, so that a signal reaches the kernel's own workers too
    os.environ.clear()
    os.environ.update(environment)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # A kernel sets this in its environment, which matplotlib has already read.
    backend = os.environ.get("MPLBACKEND") or "module://matplotlib_inline.backend_inline"
    matplotlib.rcParams["backend"] = backend
    IPKernelApp.launch_instance(arguments, parent_handle=os.getppid())


def _end_with_parent() -> None:
    """A kernel that outlived its run could go on paying for answers."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
