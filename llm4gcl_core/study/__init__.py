"""What a notebook gets beside the public functions: the sweep, comparisons, and the run."""

from llm4gcl_core.study.claims import Scores, best, chosen, intervals, mean, varies, worst
from llm4gcl_core.study.names import colours, named
from llm4gcl_core.study.results import load_rows
from llm4gcl_core.study.run import Run
from llm4gcl_core.study.sweeps import sweep
from llm4gcl_core.study.tables import table

__all__ = [
    "Run", "Scores", "best", "chosen", "colours", "intervals", "load_rows", "mean", "named",
    "sweep", "table", "varies", "worst",
]  # fmt: skip
