"""From scores to probabilities, calibrated on true labels where there are any."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributions import StudentT

from llm4gcl_core.recipes.spreading import Votes, final_scores

FOLDS = 10
# Over the sharpness's logarithm. Its heavy tails let the labels show that the scores are useless.
PRIOR = StudentT(df=3, loc=math.log(1.5), scale=0.2)
SHARPNESSES = torch.logspace(-1.5, 1, 126)


class Sharpness(NamedTuple):
    """What to multiply scores by before a softmax: the median, and a 95% interval."""

    low: float
    median: float
    high: float


def calibrated(z: Tensor, guess: Tensor, truth: Votes) -> Sharpness:
    """Temperature scaling, on each true label as it is predicted from the other folds.

    It judges a node by its own scores, so labels on the most doubtful nodes do not make all the
    others look doubtful, as their plain cross-validated accuracy would.
    """
    labels = truth.shares.argmax(1)
    folds = labels.argsort(stable=True).argsort() % FOLDS  # each class is dealt round the folds
    held_out = torch.zeros_like(truth.shares)
    for fold in folds.unique():
        rest = Votes(truth.nodes[folds != fold], truth.shares[folds != fold])
        held_out[folds == fold] = final_scores(z, guess, rest)[truth.nodes[folds == fold]]

    losses = [F.cross_entropy(value * held_out, labels, reduction="sum") for value in SHARPNESSES]
    below = (PRIOR.log_prob(SHARPNESSES.log()) - torch.stack(losses)).softmax(0).cumsum(0)
    places = torch.searchsorted(below, torch.tensor([0.025, 0.5, 0.975]))
    return Sharpness(*SHARPNESSES[places].tolist())
