"""Paired comparisons, by a bootstrap over test nodes, splits and seeds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

DRAWS = 1000
SUPPORTED, CONTRADICTED = "supported", "contradicted"
INCONCLUSIVE, UNTESTED = "inconclusive", "not tested"


@dataclass(frozen=True)
class Estimate:
    """A value and its bootstrap draws.

    Estimates on one graph resample the same nodes, splits and seeds in each draw. So their
    difference is a paired one, and so is a difference of differences.
    """

    value: float
    draws: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.draws - other.draws)

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.percentile(self.draws, [2.5, 97.5])
        return float(low), float(high)

    def verdict(self, above: float = 0.0) -> str:
        """Whether the 95% interval shows the value to be above a threshold."""
        low, high = self.interval
        return SUPPORTED if low > above else CONTRADICTED if high < above else INCONCLUSIVE


def estimate(rows: pd.DataFrame, column: str = "outcomes") -> Estimate:
    """The mean accuracy of one graph's result rows, or another per-node score times 100."""
    outcomes = np.stack(rows[column].tolist()).astype(np.float32)  # [rows, nodes]
    right, tested = np.nan_to_num(outcomes), np.isfinite(outcomes).astype(np.float32)
    rng, accuracies = np.random.default_rng(0), []
    for _ in range(DRAWS // 50):  # Bayesian weights: never zero, so a tiny test set works too
        weights = rng.standard_exponential((outcomes.shape[1], 50), dtype=np.float32)
        accuracies.append((right @ weights) / (tested @ weights))
    row_weights = _resampled(rows["seed"], 1) * _resampled(rows["split"], 2)  # [rows, draws]
    draws = (np.hstack(accuracies) * row_weights).sum(0) / row_weights.sum(0)
    return Estimate(100 * float((right.sum(1) / tested.sum(1)).mean()), 100 * draws)


def _resampled(groups: pd.Series, stream: int) -> np.ndarray:
    """How often each row's group is drawn: [rows, draws].

    Drawing n - 1 of n groups removes the plain bootstrap's bias to narrow intervals at small n.
    """
    codes, names = pd.factorize(groups, sort=True)
    shares = np.full(len(names), 1 / len(names))
    return np.random.default_rng(stream).multinomial(max(len(names) - 1, 1), shares, DRAWS).T[codes]
