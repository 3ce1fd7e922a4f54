"""Which nodes are worth a question to an LLM, and which a true label."""

import math

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core.maths.tree import balanced_tree
from llm4gcl_core.recipes.spreading import LABEL_RIDGE


def question_order(z: Tensor, own: Tensor, classes: int, seed: int) -> list[int]:
    """All nodes, in the order in which to ask about them. A larger budget extends a smaller one.

    The graph is cut into about two regions for each class, which take turns. An LLM reads only a
    node's own text, so each region first sends the nodes whose `own` features are most typical.
    """
    depth = math.ceil(math.log2(min(2 * classes, len(z))))
    regions = torch.tensor(balanced_tree(z.numpy(), depth, np.random.default_rng(seed)))
    centres = F.normalize(own.new_zeros(2**depth, own.shape[1]).index_add_(0, regions, own))
    typical = (own @ centres.T).gather(1, regions[:, None])[:, 0]
    turn = pd.Series(typical.numpy()).groupby(regions.numpy()).rank("first", ascending=False)
    # Read backwards, a region's path in the tree puts distant regions next to each other.
    place = np.array([int(f"{region:0{depth}b}"[::-1], 2) for region in range(2**depth)])
    return np.lexsort((place[regions.numpy()], turn)).tolist()


def most_worth_labelling(
    z: Tensor, doubt: Tensor, known: Tensor, eligible: Tensor, count: int
) -> list[int]:
    """Up to `count` eligible nodes whose labels would teach the most about those in doubt.

    Each is the one that most lowers the ridge regression's variance, summed over the nodes in
    proportion to their doubt, given the labels that are known and those chosen before it.
    """
    labelled = z[known]
    covariance = torch.linalg.inv(labelled.T @ labelled / LABEL_RIDGE + torch.eye(z.shape[1]))
    doubted = (z.T * doubt) @ z / len(z)
    reach = z @ covariance  # how a node's label would move the regression's weights
    gain = ((reach @ doubted) * reach).sum(1)
    variance = LABEL_RIDGE + (reach * z).sum(1)
    is_open = eligible.index_fill(0, known, False)

    chosen: list[int] = []
    for _ in range(min(count, int(is_open.sum()))):
        node = int(torch.where(is_open, gain / variance, -torch.inf).argmax())
        chosen.append(node)
        is_open[node] = False
        # What is left of each node's reach, once the part that it shares with this one is known.
        step = reach[node].clone()
        shared = z @ step / variance[node]
        gain = gain - 2 * shared * (reach @ (doubted @ step)) + shared.square() * gain[node]
        variance = variance - shared.square() * variance[node]
        reach.addr_(shared, step, alpha=-1)
    return chosen
