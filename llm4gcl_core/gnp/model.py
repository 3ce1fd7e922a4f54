"""The network that turns each option's subgraph into one soft token."""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.gnp.batch import GraphBatch
from llm4gcl_core.gnp.evidence import Evidence, two_layers
from llm4gcl_core.gnp.questions import LETTERS
from llm4gcl_core.gnp.variants import HEADS, Variant
from llm4gcl_core.maths.sparse import Pattern
from llm4gcl_core.methods.layers import Attend

POINTER_SIZE, MAX_LEAD = 0.3, 4.0


class GATLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear, self.attend = (
            nn.Linear(width, width, bias=False),
            Attend(HEADS, width // HEADS),
        )

    def forward(self, h: Tensor, edges: Tensor, relations: Tensor) -> Tensor:
        nodes = len(h)
        codes = (edges[1] * nodes + edges[0]).unique()
        return self.attend(self.linear(h), Pattern(codes // nodes, codes % nodes, nodes, nodes))


class LiteralPooling(nn.Module):
    """Self-attention, then H3 = softmax(H2 T^T / sqrt(d)) T: only a mix of text vectors."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, HEADS, batch_first=True)

    def forward(
        self, h: Tensor, text: Tensor, tgt_key_padding_mask: Tensor, memory_key_padding_mask: Tensor
    ) -> Tensor:
        h = self.attention(h, h, h, tgt_key_padding_mask, need_weights=False)[0]
        return F.scaled_dot_product_attention(h, text, text, ~memory_key_padding_mask[:, None])


class GraphPrompt(nn.Module):
    """GNN encoder, cross-modality pooling and domain projector, with DistMult on the side."""

    def __init__(self, variant: Variant, entity_width: int, relations: int, llm_width: int) -> None:
        super().__init__()
        self.variant, self.llm_width, width = variant, llm_width, variant.width
        self.entity = nn.Linear(entity_width, width)
        self.role, self.position = nn.Embedding(4, width), nn.Embedding(len(LETTERS), width)
        self.evidence = None
        if variant.evidence:
            self.evidence = Evidence(width, variant.gnn_layers, relations)
            # For each position, what a token adds to speak for its option.
            self.pointer = nn.Parameter(POINTER_SIZE * torch.randn(len(LETTERS), llm_width))
        else:
            self.gnn = nn.ModuleList(self._gnn_layer(relations) for _ in range(variant.gnn_layers))
        self.text = nn.Sequential(nn.LayerNorm(llm_width), two_layers(llm_width, width, width))
        self.pooling = nn.ModuleList(self._pooling_layer() for _ in range(variant.pooling_layers))
        self.projector = two_layers(width, llm_width, llm_width)
        self.relation = nn.Embedding(relations, width)

    def _gnn_layer(self, relations: int) -> nn.Module:
        width = self.variant.width
        if not self.variant.relational:
            return GATLayer(width)
        from torch_geometric.nn import RGCNConv

        return RGCNConv(width, width, 2 * relations, num_bases=min(8, 2 * relations))

    def _pooling_layer(self) -> nn.Module:
        width = self.variant.width
        if self.variant.literal:
            return LiteralPooling(width)
        return nn.TransformerDecoderLayer(width, HEADS, 2 * width, 0.0, "gelu", batch_first=True)

    def weigh(self, batch: GraphBatch) -> tuple[Tensor, Tensor]:
        """The evidence encoder's nodes, and its logits for the options, with no LLM."""
        assert self.evidence is not None
        with runtime.full_precision():
            h = self.evidence(batch.both_ways(self.relation.num_embeddings))
            return h, self.evidence.scores(batch, h)

    def encode(self, batch: GraphBatch) -> Tensor:
        """H1: [nodes, width]. Messages pass both ways along the edges."""
        if self.evidence:
            return self.weigh(batch)[0] + self.entity(batch.vectors)
        batch = batch.both_ways(self.relation.num_embeddings)
        edges, relations = batch.edges, batch.relations
        h = self.entity(batch.vectors).float()
        if self.variant.literal:
            loops = torch.arange(len(h), device=h.device)
            edges, relations = (
                torch.cat([edges, loops.expand(2, -1)], 1),
                F.pad(relations, (0, len(h))),
            )
        else:
            # Skip connections stand in for self-loops. With both, the mean over two nodes would
            # be nearly the same whether or not an edge joins them.
            h = h + self.role(batch.roles)
        for layer in self.gnn:
            update = F.gelu(layer(h, edges, relations)).float()
            h = update if self.variant.literal else h + update
        return h

    def forward(
        self, batch: GraphBatch, text: Tensor, text_mask: Tensor, nudges: Tensor | float = 0.0
    ) -> Tensor:
        """Z: [subgraphs, LLM width], given token embeddings [questions, tokens, LLM width].

        Args:
            nudges: added to the evidence for each option, [questions, most options].
        """
        present = torch.arange(int(batch.sizes.max()), device=text.device) < batch.sizes[:, None]
        if self.evidence:
            with torch.no_grad() if self.variant.pretrains_graph else nullcontext():
                states, logits = self.weigh(batch)
            nodes = states + self.entity(batch.vectors)
        else:
            nodes = self.encode(batch)
        h = nodes.new_zeros(*present.shape, nodes.shape[1])  # [subgraphs, nodes, width]
        h[present] = nodes
        memory, padding = self.text(text)[batch.question], text_mask[batch.question] == 0
        for layer in self.pooling:
            h = layer(h, memory, tgt_key_padding_mask=~present, memory_key_padding_mask=padding)
        pooled = (h * present[..., None]).sum(1) / batch.sizes[:, None]  # H4
        if not self.variant.literal:
            # A product, since evidence must point to its own option: a sum learns that slowly.
            pooled = pooled * self.position(batch.option)
        if self.variant.projector:
            tokens = self.projector(pooled)
        else:
            tokens = F.pad(pooled, (0, self.llm_width - pooled.shape[1]))
        if not self.evidence:
            return tokens
        mean = logits.nan_to_num(neginf=0.0).sum(1) / logits.isfinite().sum(1)
        leads = (logits - mean[:, None]).clamp(-MAX_LEAD, MAX_LEAD) + nudges
        return tokens + leads[batch.question, batch.option, None] * self.pointer[batch.option]

    def link_loss(self, batch: GraphBatch) -> Tensor:
        """DistMult on masked edges, in a GNN pass of its own: the prompt keeps every edge."""
        hidden = masked_edges(batch.edges, len(batch.vectors), self.variant.masked_edges)
        h = self.encode(batch.keeping(~hidden))
        h = F.layer_norm(h, h.shape[1:])
        heads, tails = batch.edges[:, hidden]
        query = (
            h.index_select(0, heads) * self.relation(batch.relations[hidden]) / h.shape[1] ** 0.5
        )
        real = (query * h.index_select(0, tails)).sum(1)
        corrupted = (query * h.index_select(0, torch.randint_like(tails, len(h)))).sum(1)
        return -(F.logsigmoid(real) + F.logsigmoid(-corrupted)).sum() / max(1, len(heads))


def masked_edges(edges: Tensor, nodes: int, share: float) -> Tensor:
    """Masks pairs of nodes, so that no reverse or parallel edge gives a masked one away."""
    pairs, which = (edges.amin(0) * nodes + edges.amax(0)).unique(return_inverse=True)
    return (torch.rand(len(pairs), device=edges.device) < share)[which]
