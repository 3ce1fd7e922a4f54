"""Paired comparisons, by a bootstrap over test items, splits and seeds."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

DRAWS, LEAST_REPEATS = 1000, 5
REPEATS = ("seed", "split")  # the columns in which rows of one configuration differ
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
    """The mean of a column over one data set's rows.

    A column of arrays has a score for each item (NaN where it was not tested), and its mean is
    given times 100. A column of numbers is resampled over seeds and splits alone, and with fewer
    than five of those it has no interval.
    """
    if pd.api.types.is_numeric_dtype(rows[column]):
        values = rows[column].to_numpy(float)
        repeats = math.prod(rows[name].nunique() for name in REPEATS if name in rows)
        resampled = values[:, None] if repeats >= LEAST_REPEATS else np.full((len(rows), 1), np.nan)
    else:
        values, resampled = _over_items(np.stack(rows[column].tolist()).astype(np.float32))
    weights = np.ones((len(rows), DRAWS))
    for stream, name in enumerate(REPEATS, 1):
        weights *= _resampled(rows[name], stream) if name in rows else 1
    return Estimate(float(values.mean()), (resampled * weights).sum(0) / weights.sum(0))


def _over_items(outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean, [rows], and its mean in each draw of the items, [rows, draws]."""
    scores, tested = 100 * np.nan_to_num(outcomes), np.isfinite(outcomes).astype(np.float32)
    rng, draws = np.random.default_rng(0), []
    for _ in range(DRAWS // 50):  # Bayesian weights: never zero, so a tiny test set works too
        weights = rng.standard_exponential((outcomes.shape[1], 50), dtype=np.float32)
        draws.append((scores @ weights) / (tested @ weights))
    return scores.sum(1) / tested.sum(1), np.hstack(draws)


def _resampled(groups: pd.Series, stream: int) -> np.ndarray:
    """How often each row's group is drawn: [rows, draws].

    Drawing n - 1 of n groups removes the plain bootstrap's bias to narrow intervals at small n.
    """
    codes, names = pd.factorize(groups, sort=True)
    shares = np.full(len(names), 1 / len(names))
    return np.random.default_rng(stream).multinomial(max(len(names) - 1, 1), shares, DRAWS).T[codes]
