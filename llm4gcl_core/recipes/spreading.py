"""Which nodes are worth a question, and how their answers spread to the rest."""

import math

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core.maths.tree import balanced_tree

QUESTIONS_PER_CLUSTER = 5
RIDGE, NAME_WEIGHT, KNOWN_WEIGHT = 2.0, 25.0, 3.0
LEAST_TRUST, KNOWN_TRUST = 0.1, 0.7
NAME_PRIOR, SIZE_PRIOR = 3, 10  # in answers


def representatives(z: Tensor, own: Tensor, count: int, classes: int, seed: int) -> np.ndarray:
    """`count` rows, in order, spread evenly over balanced clusters of `z`.

    An LLM reads only a node's own text. So each cluster sends the nodes whose `own` features are
    most typical of their wider region, of which there are about two for each class.
    """
    if count in (0, len(z)):
        return np.arange(count)
    rng = np.random.default_rng(seed)
    coarse = math.ceil(math.log2(min(2 * classes, count)))
    depth = max(coarse, math.ceil(math.log2(count / QUESTIONS_PER_CLUSTER)))
    clusters = balanced_tree(z.numpy(), depth, rng)
    regions = torch.tensor(clusters >> (depth - coarse))
    centres = F.normalize(z.new_zeros(2**coarse, z.shape[1]).index_add_(0, regions, z))
    typical = pd.Series((own * centres[regions]).sum(1).numpy())
    turn = typical.groupby(clusters).rank("first", ascending=False).to_numpy()
    return np.sort((turn + rng.random(len(z))).argsort()[:count])


def spread(z: Tensor, by_name: Tensor, nodes: list[int], shares: Tensor, truth: Tensor) -> Tensor:
    """Class probabilities for every row of `z`, after one round of self-training.

    Args:
        by_name: each node's likeness to each class name.
        nodes: those with an answer in `shares`, then those with a true label in `truth`.
    """
    scores = _fitted(z, by_name, nodes, shares, truth) if nodes else by_name
    guesses = (2 * scores).softmax(1)
    refit = _ridge(z, z, guesses, torch.ones(len(z)), len(z) / 50) + _sizes(guesses, len(nodes))
    return (unit(refit) + unit(scores)).softmax(1)


def _fitted(z: Tensor, by_name: Tensor, nodes: list[int], shares: Tensor, truth: Tensor) -> Tensor:
    """Ridge regression from the answers, blended with the class names.

    A good model's answers predict each other, and then the names hardly count. Nor do names
    that disagree with the answers, such as codes. Each answer counts as much as the other answers
    and the names agree with it.
    """
    targets = torch.cat([shares, truth])
    others = unit(leave_one_out(z[nodes], targets, RIDGE))
    trust = max(_kappa(others, targets), KNOWN_TRUST * len(truth) / len(nodes), LEAST_TRUST)
    # A handful of answers says little about the names, which start with the benefit of the doubt.
    agreeing = len(nodes) * _kappa(by_name[nodes], targets)
    fitness = (agreeing + NAME_PRIOR / 2) / (len(nodes) + NAME_PRIOR)
    names = NAME_WEIGHT * fitness**2 * (1 - trust) ** 3
    blend = names / (names + trust)
    agreement = (others.lerp(by_name[nodes], blend).softmax(1)[: len(shares)] * shares).sum(1)
    weights = torch.cat([agreement / agreement.mean(), torch.full((len(truth),), KNOWN_WEIGHT)])
    fit = _ridge(z, z[nodes], targets, weights, RIDGE) + _sizes(targets, len(nodes))
    return unit(unit(fit).lerp(by_name, blend))


def _sizes(shares: Tensor, answers: int) -> Tensor:
    """How much larger than average each class is, as far as so many answers can tell."""
    return (shares.mean(0) - 1 / shares.shape[1]) * answers / (answers + SIZE_PRIOR)


def _kappa(first: Tensor, second: Tensor) -> float:
    """Cohen's: how far the top classes agree beyond chance, from 0 to 1."""
    a, b = (F.one_hot(scores.argmax(1), first.shape[1]).float() for scores in (first, second))
    chance = (a.mean(0) @ b.mean(0)).item()
    return max(0.0, ((a * b).sum(1).mean().item() - chance) / max(1 - chance, 1e-6))


def unit(scores: Tensor, dim: int | None = None) -> Tensor:
    return scores / scores.std(dim, correction=0).clamp(min=1e-6)


def _ridge(z: Tensor, x: Tensor, y: Tensor, weights: Tensor, strength: float) -> Tensor:
    """Fit the centred `y` on `x`, and predict for `z`."""
    weighted, mean = x.T * weights, weights @ y / weights.sum()
    return z @ _solved(weighted @ x, strength, weighted @ (y - mean))


def _solved(gram: Tensor, strength: float, right: Tensor) -> Tensor:
    return torch.linalg.solve(gram + strength * torch.eye(len(gram)), right)


def leave_one_out(x: Tensor, y: Tensor, strength: float) -> Tensor:
    """Each row's centred `y`, as ridge regression on the other rows predicts it."""
    y = y - y.mean(0)
    solved = _solved(x.T @ x, strength, x.T)
    leverage = (x * solved.T).sum(1, keepdim=True)
    return (x @ (solved @ y) - leverage * y) / (1 - leverage)
