"""From class names, LLM answers and true labels to a score for every node and class.

The names give a first guess. The answers give a second, which counts as much as they agree with
each other and with the first. True labels then correct what is left. Last, self-training settles
the classes on the graph's clusters, which undoes mistakes that cut across a cluster.

Throughout, `z` holds the nodes' principal components, and scores are [nodes, classes].
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

ROUNDS, SHARPNESS, DAMPING = 3, 1.4, 0.003  # of self-training
LEAST_SIZE = 0.15  # of an average class: added to each, so that small ones survive self-training
RIDGE, RIDGE_PER_ANSWER = 0.5, 0.002
ANSWER_WEIGHT = 1.3  # beside the names, for answers that agree with them and with each other
LEAST_KAPPA = 0.05  # below this, agreement cannot be told from chance
NAMES_FIT = 0.3, 0.55  # the share of the answers' consistency that useless and good names explain
GUESS_WEIGHT, LABEL_RIDGE = 0.15, 3.0  # how far a few true labels can move the first guess
LABELS_PER_CLASS = 10  # at which they count as much as self-training
CORE, LEAST_SUPPORT = 20, 0.3  # nodes of each class; a share of the upper quartile's support


class Votes(NamedTuple):
    nodes: Tensor
    shares: Tensor  # [nodes, classes]: each row sums to 1


def first_guess(z: Tensor, likeness: Tensor, answers: Votes) -> Tensor:
    """Scores from the nodes' `likeness` to the class names, and from the LLM's answers."""
    by_name = self_trained(z, _unit(likeness))
    count, classes = answers.shares.shape
    if not count:
        return by_name

    # An LLM overuses some classes, so an answer counts for less, the more often it is given.
    frequency = (answers.shares.sum(0) + 1) / (count + classes)
    targets = _centred(answers.shares / frequency.sqrt())
    fitted, held_out = ridge(z, answers.nodes, targets, RIDGE + RIDGE_PER_ANSWER * count)
    by_answer = _unit(fitted)

    consistency = _kappa(held_out, answers.shares) * count / (count + classes / 2)
    agreement = _kappa(by_name[answers.nodes], answers.shares)
    by_both = _unit(by_name + ANSWER_WEIGHT * consistency * agreement * by_answer)

    # Names that explain little of consistent answers, such as codes, cannot be their judge.
    luck = (count * (classes - 1)) ** -0.5  # kappa's standard error
    fitness = float(np.interp((agreement + luck) / consistency, NAMES_FIT, (0, 1)))
    return _unit(by_answer.lerp(by_both, fitness))


def final_scores(z: Tensor, guess: Tensor, truth: Votes) -> Tensor:
    """The first guess, corrected by the true labels and self-trained."""
    count, classes = truth.shares.shape
    if not count:
        return self_trained(z, guess)

    # The guess counts as far as it predicts the labels. It starts with the benefit of the doubt.
    guessed, targets, benefit = guess[truth.nodes], _centred(truth.shares), 3 * classes
    predicted = (guessed * targets).sum() + benefit * GUESS_WEIGHT
    prior = (predicted / (guessed.square().sum() + benefit)).clamp(0, GUESS_WEIGHT) * guess
    errors = targets - prior[truth.nodes]
    # The more labels there are, the closer they are fitted, and the less self-training counts.
    plenty = count / (LABELS_PER_CLASS * classes)
    scores = _unit(prior + ridge(z, truth.nodes, errors, RIDGE + LABEL_RIDGE / (1 + plenty))[0])
    return _unit(self_trained(z, scores) + plenty * scores)


def fits_no_class(z: Tensor, scores: Tensor, truth: Votes, strays: Tensor) -> Tensor:
    """Marks the nodes that are unlike every class's surest nodes and true labels.

    Args:
        strays: nodes that are said to fit no class. They lower the support for those near them.
    """
    classes = scores.shape[1]
    core = max(1, min(CORE, len(z) // (4 * classes)))
    surest = scores.topk(core, dim=0).indices.flatten()  # a node of each class in turn
    nodes = torch.cat([surest, truth.nodes, strays])
    targets = [torch.eye(classes).repeat(core, 1), truth.shares, torch.zeros(len(strays), classes)]
    support = ridge(z, nodes, torch.cat(targets), LABEL_RIDGE, intercept=0)[0].amax(1)
    return support < LEAST_SUPPORT * support.quantile(0.75)


def self_trained(z: Tensor, scores: Tensor) -> Tensor:
    """Fit a ridge regression to the scores' own soft labels, for all nodes, and repeat."""
    variances = torch.linalg.vector_norm(z, dim=0).square() / len(z)
    for _ in range(ROUNDS):
        labels = (SHARPNESS * scores).softmax(1)
        lift = 1 + LEAST_SIZE / labels.shape[1] / labels.mean(0)
        labels = F.normalize(labels * lift, p=1)
        # Principal components are centred and uncorrelated, so each gets its own slope.
        slopes = z.T @ labels / len(z) / (variances[:, None] + DAMPING)
        scores = _unit(z @ slopes + labels.mean(0))
    return scores


def ridge(
    z: Tensor, nodes: Tensor, targets: Tensor, strength: float, intercept: float = 0.5
) -> tuple[Tensor, Tensor]:
    """Predictions for every row of `z`; and for each of `nodes`, from the other nodes alone.

    Args:
        intercept: a constant feature, through which it learns the classes' sizes.
    """
    x = F.pad(z[nodes], (0, 1), value=intercept)
    solved = torch.linalg.solve(x.T @ x + strength * torch.eye(x.shape[1]), x.T)
    weights = solved @ targets
    predicted = z @ weights[:-1] + intercept * weights[-1]
    leverage = (x * solved.T).sum(1, keepdim=True)
    return predicted, (predicted[nodes] - leverage * targets) / (1 - leverage)


def _kappa(first: Tensor, second: Tensor) -> float:
    """Cohen's: how far the top classes agree beyond chance, up to 1."""
    a, b = (F.one_hot(scores.argmax(1), first.shape[1]).float() for scores in (first, second))
    chance = (a.mean(0) @ b.mean(0)).item()
    return max(LEAST_KAPPA, ((a * b).sum(1).mean().item() - chance) / max(1 - chance, 1e-6))


def _centred(scores: Tensor) -> Tensor:
    return scores - scores.mean(1, keepdim=True)


def _unit(scores: Tensor) -> Tensor:
    """Centred on each node, with a standard deviation of 1 overall."""
    scores = _centred(scores)
    return scores / scores.std(correction=0).clamp(min=1e-6)
