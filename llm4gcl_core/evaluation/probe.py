"""The linear probe. Splits and weight decays train together, as one batched model."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import Split
from llm4gcl_core.evaluation.probe_rows import DenseRows, Rows, SparseFeatures
from llm4gcl_core.maths.sparse import is_sparse
from llm4gcl_core.maths.vectors import standardised

EPOCHS, VALIDATE_EVERY, LR = 300, 10, 0.01
WEIGHT_DECAYS = (2e-2, 2e-3, 2e-4, 2e-5)
LOGITS = 2**23  # how many are held at once: with many classes, all would take gigabytes


@torch.no_grad()
def probe_predictions(x: Tensor, labels: Tensor, splits: Split, classes: int) -> Tensor:
    """Each split's class for every node: [splits, nodes].

    The epoch and the weight decay are chosen on validation. Test labels are not read.
    """
    device = runtime.device()
    x = x.to(device)
    z = F.pad(standardised(x), (0, 1), value=1.0)  # the last weight is the bias
    labels, train, val = labels.to(device), splits.train.to(device), splits.val.to(device)
    per_split = len(WEIGHT_DECAYS) * classes * max(train.shape[1], z.shape[1])
    together = max(1, LOGITS // per_split)
    rows_of: Callable[[Tensor], Rows] = partial(DenseRows, z)
    if train.shape[1] > z.shape[1] and is_sparse(x):  # with fewer nodes, the weights cost the most
        together, rows_of = 1, SparseFeatures(x).rows
    guesses = []
    for own_train, own_val in zip(train.split(together), val.split(together), strict=True):
        for weights in _fit(z, rows_of, labels, own_train, own_val, classes):
            blocks = z.split(max(1, LOGITS // classes))
            guesses.append(torch.cat([(block @ weights.T).argmax(1) for block in blocks]))
    return torch.stack(guesses).cpu()


def _fit(
    z: Tensor,
    rows_of: Callable[[Tensor], Rows],
    labels: Tensor,
    train: Tensor,
    val: Tensor,
    classes: int,
) -> Tensor:
    """Each split's best weights: [splits, classes, width]."""
    count, decays, own = len(train), len(WEIGHT_DECAYS), torch.arange(len(train), device=z.device)
    block = max(1, LOGITS // (count * decays * classes))
    # Blocks of nodes: their vectors [splits, nodes, width] and labels [splits, nodes].
    training = [(rows_of(nodes), labels[nodes]) for nodes in train.split(block, dim=1)]
    validation = [(z[nodes], labels[nodes]) for nodes in val.split(block, dim=1)]
    decay = z.new_tensor(WEIGHT_DECAYS).repeat_interleave(classes)[:, None]

    weights = z.new_zeros(count, decays * classes, z.shape[1])
    optimiser = torch.optim.Adam([weights], LR, fused=True)
    best_weights, best = z.new_zeros(count, classes, z.shape[1]), z.new_full((count,), -1.0)
    for epoch in range(1, EPOCHS + 1):
        weights.grad = weights * decay
        for rows, truth in training:
            errors = rows.logits(weights).view(count, decays, classes, -1).softmax(2)
            truth = truth[:, None, None].expand(-1, decays, -1, -1)  # [splits, decays, 1, nodes]
            errors.scatter_(2, truth, errors.gather(2, truth) - 1)  # cross-entropy's gradient
            rows.add_gradient(weights.grad, errors.flatten(1, 2), 1 / train.shape[1])
        optimiser.step()
        if epoch % VALIDATE_EVERY == 0:
            hits = own.new_zeros(count, decays)
            for vectors, truth in validation:
                guesses = (vectors @ weights.mT).view(count, -1, decays, classes).argmax(3)
                hits += (guesses == truth[..., None]).sum(1)
            right, choice = hits.max(1)
            better = right >= best
            best_weights[better] = weights.view(count, decays, classes, -1)[own, choice][better]
            best = best.maximum(right)
    return best_weights
