"""The model behind `classify`, on made-up clusters."""

import pytest
import torch
import torch.nn.functional as F

from llm4gcl_core.maths.vectors import principal_axes, standardised
from llm4gcl_core.recipes.choosing import most_worth_labelling, question_order
from llm4gcl_core.recipes.confidence import calibrated
from llm4gcl_core.recipes.spreading import (
    LABEL_RIDGE,
    Votes,
    final_scores,
    first_guess,
    fits_no_class,
    ridge,
)


class World:
    """Clusters of the given sizes, and names that find them with some noise."""

    def __init__(self, sizes=(300,) * 4, spread=0.3):
        torch.manual_seed(0)
        self.classes, self.nodes = len(sizes), sum(sizes)
        labels = torch.arange(self.classes).repeat_interleave(torch.tensor(sizes))
        self.labels = labels[torch.randperm(self.nodes)]
        x = standardised(F.one_hot(self.labels, 48) + spread * torch.randn(self.nodes, 48))
        self.z = (x - x.mean(0)) @ principal_axes(x - x.mean(0), 48)
        self.names = x[:, : self.classes] + 0.3 * x @ torch.randn(48, self.classes) / 3
        self.codes = x @ torch.randn(48, self.classes)
        self.nothing = self.votes(0)

    def votes(self, count, labels=None):
        labels = self.labels if labels is None else labels
        return Votes(torch.arange(count), torch.eye(self.classes)[labels[:count]])

    def scores(self, likeness, answers=None, truth=None):
        guess = first_guess(self.z, likeness, answers or self.nothing)
        return final_scores(self.z, guess, truth or self.nothing)

    def accuracy(self, *sources, **more):
        return (self.scores(*sources, **more).argmax(1) == self.labels).float().mean().item()


@pytest.mark.parametrize("count", [1, 3, 60, 1200])
@pytest.mark.parametrize("fault", ["random", "one class", "confused"])
def test_bad_answers_do_not_spoil_good_names(fault, count):
    world = World()
    answers = {
        "random": torch.randint(4, (1200,)),
        "one class": torch.zeros(1200, dtype=torch.long),
        "confused": world.labels.masked_fill((world.labels == 1) & (torch.rand(1200) < 0.7), 0),
    }[fault]
    without = world.accuracy(world.names)
    assert without > 0.9
    assert world.accuracy(world.names, world.votes(count, answers)) > without - 0.02


@pytest.mark.parametrize("source", ["answers", "truth"])
@pytest.mark.parametrize("sizes", [(300,) * 4, (600, 200, 100), (60,) * 30], ids=len)
def test_names_that_mean_nothing_give_way(sizes, source):
    world = World(sizes, spread=0.2)
    votes = world.votes(20 * len(sizes))
    assert world.accuracy(world.codes) < 0.7
    assert world.accuracy(world.codes, **{source: votes}) > 0.93


def test_poor_names_do_not_hold_back_noisy_answers():
    world = World((40,) * 30, spread=0.2)
    poor = torch.cat([world.names[:, :6], world.names[:, 6:].roll(1, dims=1)], dim=1)
    noisy = torch.where(torch.rand(1200) < 0.4, torch.randint(30, (1200,)), world.labels)
    assert world.accuracy(poor) < 0.3
    assert world.accuracy(poor, world.votes(900, noisy)) > 0.85


def test_a_large_class_keeps_its_size():
    world = World((900, 100, 100), spread=0.2)
    assert world.accuracy(world.names, world.votes(60)) > 0.97


@pytest.mark.parametrize("spread", [0.3, 0.6, 3])
def test_confidence_follows_the_accuracy(spread):
    world = World(spread=spread)
    guess, errors = first_guess(world.z, world.names, world.nothing), []
    for nodes in torch.arange(1200).split(200):  # one draw of labels can be 7 points off
        truth = Votes(nodes, torch.eye(4)[world.labels[nodes]])
        rest = ~torch.isin(torch.arange(1200), nodes)
        scores = final_scores(world.z, guess, truth)[rest]
        confidence = (calibrated(world.z, guess, truth).median * scores).softmax(1).amax(1)
        errors.append(confidence.mean() - (scores.argmax(1) == world.labels[rest]).float().mean())
    assert torch.stack(errors).abs().mean() < 0.05


def test_a_class_that_is_not_listed_fits_none():
    world = World(spread=0.2)
    is_hidden = world.labels == 3
    nodes = (~is_hidden).nonzero()[:30, 0]
    truth = Votes(nodes, torch.eye(3)[world.labels[nodes]])
    guess = first_guess(world.z, world.names[:, :3], Votes(nodes[:0], torch.zeros(0, 3)))
    found = fits_no_class(world.z, final_scores(world.z, guess, truth), truth, nodes[:0]).float()
    assert found[is_hidden].mean() > 0.7
    assert found[~is_hidden].mean() < 0.05


def test_ridge_leaves_each_node_out():
    z, targets, nodes = torch.randn(20, 5), torch.randn(12, 3), torch.arange(12)
    for row, found in enumerate(ridge(z, nodes, targets, 2.0)[1]):
        rest = nodes != row
        torch.testing.assert_close(found, ridge(z, nodes[rest], targets[rest], 2.0)[0][row])


def test_the_first_questions_cover_every_class():
    world = World(spread=0.1)
    order = question_order(world.z, world.z, 4, seed=0)
    assert sorted(order) == list(range(1200))
    assert len(world.labels[order[:4]].unique()) == 4


def test_suggestions_against_a_plain_search():
    torch.manual_seed(0)
    z, doubt, eligible = torch.randn(30, 6), torch.rand(30), torch.arange(30) % 5 > 0

    def variance_left(nodes):
        covariance = torch.linalg.inv(z[nodes].T @ z[nodes] / LABEL_RIDGE + torch.eye(6))
        return doubt @ ((z @ covariance) * z).sum(1)

    labelled = [1, 2]
    for _ in range(5):
        candidates = [node for node in range(30) if eligible[node] and node not in labelled]
        labelled.append(min(candidates, key=lambda node: variance_left([*labelled, node])))
    assert most_worth_labelling(z, doubt, torch.tensor([1, 2]), eligible, 5) == labelled[2:]
