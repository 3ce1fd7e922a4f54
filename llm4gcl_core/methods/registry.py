"""Every graph method by name. A new method is one file, and one line here."""

from llm4gcl_core.errors import InputError, require_known
from llm4gcl_core.methods.bgrl import BGRL
from llm4gcl_core.methods.controls import CONTROLS
from llm4gcl_core.methods.gbt import GBT
from llm4gcl_core.methods.graphcl import GraphCL
from llm4gcl_core.methods.graphmae import GraphMAE
from llm4gcl_core.methods.method import Contrastive, Method
from llm4gcl_core.methods.s2gae import S2GAE
from llm4gcl_core.methods.supervised import SUPERVISED

METHODS: dict[str, type[Method]] = {
    "graphcl": GraphCL,
    "bgrl": BGRL,
    "gbt": GBT,
    "graphmae": GraphMAE,
    "s2gae": S2GAE,
}


def method_class(method: str | type[Method]) -> type[Method]:
    if isinstance(method, str):
        require_known("method", method, [*METHODS, *CONTROLS])
        return METHODS[method]
    if not (
        isinstance(method, type) and issubclass(method, Method) and hasattr(method, "defaults")
    ):
        raise InputError(
            f"A method is a name, or a subclass of Method that has `defaults`; not {method!r}."
        )
    return method


def family(method: str | type[Method]) -> str:
    """One of "contrastive", "generative", "supervised" and "control"."""
    if method in SUPERVISED:
        return "supervised"
    if method in CONTROLS:
        return "control"
    return "contrastive" if issubclass(method_class(method), Contrastive) else "generative"
