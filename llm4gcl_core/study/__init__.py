"""The study layer: trials, their cache, tables, plots and notebooks.

A notebook needs only what is exported here.
"""

from llm4gcl_core.study.claims import best, chosen, mean, varies, worst
from llm4gcl_core.study.plots import Bars, Curves, Frontier, Scatters, Subgraphs
from llm4gcl_core.study.study import Study
from llm4gcl_core.study.tables import Listing, Table
from llm4gcl_core.study.trial import QATrial, Trial

__all__ = [
    "Bars", "Curves", "Frontier", "Listing", "QATrial", "Scatters", "Study", "Subgraphs", "Table",
    "Trial", "best", "chosen", "mean", "varies", "worst",
]  # fmt: skip
