"""Every graph method by name. A new method is one file, and one line here."""

from collections.abc import Callable

from torch import Tensor

from llm4gcl_core.methods import controls
from llm4gcl_core.methods.bgrl import BGRL
from llm4gcl_core.methods.gbt import GBT
from llm4gcl_core.methods.graphcl import GraphCL
from llm4gcl_core.methods.graphmae import GraphMAE
from llm4gcl_core.methods.method import Method
from llm4gcl_core.methods.s2gae import S2GAE

METHODS: dict[str, type[Method]] = {
    "graphcl": GraphCL,
    "bgrl": BGRL,
    "gbt": GBT,
    "graphmae": GraphMAE,
    "s2gae": S2GAE,
}

CONTROLS: dict[str, Callable[..., Tensor]] = {
    "alone": controls.features_alone,
    "smoothed": controls.smoothed,
    "untrained": controls.untrained,
}
