"""Training, in two stages: the graph encoder with no LLM, then the rest through the LLM."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.gnp.batch import GraphBatch
from llm4gcl_core.gnp.examples import answers_of, mixed_batches
from llm4gcl_core.gnp.model import GraphPrompt
from llm4gcl_core.gnp.network import Batch, Network, log_scores, summed
from llm4gcl_core.training import optimise

SOFT_TOKEN_LR, POINTER_LR, LLM_LR = 0.3, 0.05, {"frozen": 0.0, "lora": 5e-4, "full": 1e-4}
GRAPH_BATCH, MIN_GRAPH_STEPS = 32, 100
GRAPH_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0)


def fit(network: Network, name: str, examples: Batch, held_out: Batch) -> None:
    variant = network.variant
    if network.prompt and variant.pretrains_graph:
        _fit_graph_encoder(network, network.prompt, name, examples)
    if variant.scorer == "llm":
        _fit_through_llm(network, name, examples, held_out)
    if variant.scorer == "sum" and held_out:
        by_llm, by_graph = (log_scores(held_out, by) for by in (network.by_llm, network.by_graph))
        answers = answers_of(held_out).cpu()
        losses = {w: F.cross_entropy(summed(by_llm, by_graph, w), answers) for w in GRAPH_WEIGHTS}
        network.graph_weight = min(losses, key=lambda weight: losses[weight].item())


def _level_then_falling(steps: int, step: int) -> float:
    return min(1, 2 * (1 - step / steps))


def _link_loss(prompt: GraphPrompt, graphs: GraphBatch) -> Tensor | float:
    weight = prompt.variant.link_weight
    return weight * prompt.link_loss(graphs) if weight else 0.0


def _fit_graph_encoder(network: Network, prompt: GraphPrompt, name: str, examples: Batch) -> None:
    """With no LLM, whose gradient is slow to compute and says little about a graph."""

    def loss(_: int) -> Tensor:
        batch = [examples[i] for i in torch.randint(len(examples), (GRAPH_BATCH,)).tolist()]
        graphs = network.graphs(batch)
        logits = prompt.weigh(graphs)[1]
        return F.cross_entropy(logits, answers_of(batch)) + _link_loss(prompt, graphs)

    steps = max(MIN_GRAPH_STEPS, prompt.variant.graph_epochs * len(examples) // GRAPH_BATCH)
    optimiser = torch.optim.Adam(prompt.parameters(), prompt.variant.graph_lr, fused=True)
    schedule = partial(_level_then_falling, steps)
    for _ in optimise(f"{name}'s graph encoder", loss, optimiser, steps, schedule):
        pass


def _fit_through_llm(network: Network, name: str, examples: Batch, held_out: Batch) -> None:
    def loss(step: int) -> Tensor:
        batch = batches[step]
        if network.prompt and variant.pretrains_graph:
            # The evidence is nudged at random, and the nudge is taken out of the LLM's logits
            # again. So each step teaches the prompt to move a logit as far as its evidence moves.
            shape = len(batch), max(len(example.question.options) for example in batch)
            spread = variant.nudge * max(0.5, 1 - 2 * step / len(batches))
            nudges = spread * torch.randn(shape).to(runtime.device())
            return F.cross_entropy(network.by_llm(batch, nudges) - nudges, answers_of(batch))
        total = F.cross_entropy(network.by_llm(batch), answers_of(batch))
        if network.prompt:
            return total + _link_loss(network.prompt, network.graphs(batch))
        return total

    variant = network.variant
    epochs = [list(mixed_batches(examples, variant.batch_size)) for _ in range(variant.epochs)]
    batches = [batch for epoch in epochs for batch in epoch]
    schedule, weights = partial(_level_then_falling, len(batches)), list(network.parts.parameters())
    steps = optimise(name, loss, _optimiser(network), len(batches), schedule, clipped=weights)
    best, kept = -1.0, {}
    for step, _ in enumerate(steps, 1):
        if held_out and step % len(epochs[0]) == 0 and (now := network.accuracy(held_out)) > best:
            best, kept = now, {key: w.clone() for key, w in network.trained_weights().items()}
    network.parts.load_state_dict(kept, strict=False)


def _optimiser(network: Network) -> torch.optim.Optimizer:
    of_prompt = dict(network.prompt.named_parameters()) if network.prompt else {}
    pointer = [of_prompt.pop("pointer")] if "pointer" in of_prompt else []
    groups = [
        (network.reader.parameters(), LLM_LR[network.variant.tuning]),
        (network.soft.parameters(), SOFT_TOKEN_LR),
        (pointer, POINTER_LR),
        (of_prompt.values(), network.variant.lr),
    ]
    trained = [{"params": [w for w in ws if w.requires_grad], "lr": lr} for ws, lr in groups]
    return torch.optim.Adam(trained, fused=True)
