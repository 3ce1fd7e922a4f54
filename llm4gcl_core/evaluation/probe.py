"""The linear probe. Every split and weight decay trains at once, as one batched model."""

import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.data import Split
from llm4gcl_core.maths.vectors import standardised

EPOCHS, VALIDATE_EVERY, LR = 300, 10, 0.01
WEIGHT_DECAYS = (2e-2, 2e-3, 2e-4, 2e-5)


@torch.no_grad()
def probe_predictions(z: Tensor, labels: Tensor, splits: Split, classes: int) -> Tensor:
    """Each split's class for every node: [splits, nodes].

    The epoch and the weight decay are chosen on validation. Test labels are not read.
    """
    device = runtime.device()
    z = F.pad(standardised(z.to(device)), (0, 1), value=1.0)  # the last weight is the bias
    labels, train, val = labels.to(device), splits.train.to(device), splits.val.to(device)
    count, decays, own = len(train), len(WEIGHT_DECAYS), torch.arange(len(train), device=device)
    z_train, z_val = z[train], z[val]  # [splits, nodes, width]
    targets = F.one_hot(labels[train], classes).mT[:, None].float()  # [splits, 1, classes, nodes]
    decay = z.new_tensor(WEIGHT_DECAYS).repeat_interleave(classes)[:, None]

    weights = z.new_zeros(count, decays * classes, z.shape[1])
    optimiser = torch.optim.Adam([weights], LR, fused=True)
    best_weights, best = z.new_zeros(count, classes, z.shape[1]), z.new_full((count,), -1.0)
    for epoch in range(1, EPOCHS + 1):
        logits = (weights @ z_train.mT).view(count, decays, classes, -1)
        errors = logits.softmax(2).sub_(targets).flatten(1, 2)  # cross-entropy's gradient
        weights.grad = (weights * decay).baddbmm_(errors, z_train, alpha=1 / train.shape[1])
        optimiser.step()
        if epoch % VALIDATE_EVERY == 0:
            guesses = (z_val @ weights.mT).view(count, -1, decays, classes).argmax(3)
            right, choice = (guesses == labels[val][..., None]).sum(1).max(1)
            better = right >= best
            best_weights[better] = weights.view(count, decays, classes, -1)[own, choice][better]
            best = best.maximum(right)
    return torch.stack([(z @ chosen.T).argmax(1) for chosen in best_weights]).cpu()
