"""The network that turns each option's subgraph into one soft token."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from llm4gcl_core import runtime
from llm4gcl_core.gnp.questions import LETTERS
from llm4gcl_core.gnp.retrieval import Retriever, Subgraph
from llm4gcl_core.gnp.variants import HEADS, Variant
from llm4gcl_core.maths.sparse import Pattern
from llm4gcl_core.methods.layers import Attend


@dataclass(frozen=True)
class GraphBatch:
    """The subgraphs of several questions, as one graph. An empty subgraph is one blank node."""

    vectors: Tensor  # [nodes, entity width]
    roles: Tensor  # [nodes]
    edges: Tensor  # [2, edges]
    relations: Tensor  # [edges]
    sizes: Tensor  # [subgraphs]
    question: Tensor  # [subgraphs]
    option: Tensor  # [subgraphs]

    @staticmethod
    def of(retriever: Retriever, questions: Sequence[Sequence[Subgraph]]) -> "GraphBatch":
        graphs = [graph for options in questions for graph in options]
        sizes = np.array([max(1, len(graph.entities)) for graph in graphs])
        starts = sizes.cumsum() - sizes
        filled = np.repeat([len(graph.entities) > 0 for graph in graphs], sizes)
        vectors = torch.zeros(sizes.sum(), retriever.vectors.shape[1])
        vectors[filled] = retriever.vectors[np.concatenate([g.entities for g in graphs])]
        roles = np.zeros(sizes.sum(), dtype=int)
        roles[filled] = np.concatenate([graph.roles for graph in graphs])
        edges = np.hstack([g.edges.astype(int) + s for g, s in zip(graphs, starts, strict=True)])
        relations = retriever.graph.triples[np.concatenate([g.triples for g in graphs]), 1]
        places = np.array(
            [(i, j) for i, options in enumerate(questions) for j in range(len(options))]
        )
        parts = vectors, roles, edges, relations, sizes, *places.T
        return GraphBatch(*(torch.as_tensor(part).to(runtime.device()) for part in parts))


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


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class GraphPrompt(nn.Module):
    """GNN encoder, cross-modality pooling and domain projector, with DistMult on the side."""

    def __init__(self, variant: Variant, entity_width: int, relations: int, llm_width: int) -> None:
        super().__init__()
        self.variant, self.llm_width, width = variant, llm_width, variant.width
        self.entity = nn.Linear(entity_width, width)
        self.role, self.position = nn.Embedding(4, width), nn.Embedding(len(LETTERS), width)
        self.gnn = nn.ModuleList(self._gnn_layer(relations) for _ in range(variant.gnn_layers))
        self.text = nn.Sequential(nn.LayerNorm(llm_width), _two_layers(llm_width, width, width))
        self.pooling = nn.ModuleList(self._pooling_layer() for _ in range(variant.pooling_layers))
        self.projector = _two_layers(width, llm_width, llm_width)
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

    def encode(self, batch: GraphBatch, keep: Tensor | slice = slice(None)) -> Tensor:
        """H1: [nodes, width]. Messages pass both ways along the edges in `keep`."""
        edges, relations = batch.edges[:, keep], batch.relations[keep]
        edges = torch.cat([edges, edges.flip(0)], dim=1)
        relations = torch.cat([relations, relations + self.relation.num_embeddings])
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

    def forward(self, batch: GraphBatch, text: Tensor, text_mask: Tensor) -> Tensor:
        """Z: [subgraphs, LLM width], given token embeddings [questions, tokens, LLM width]."""
        present = torch.arange(int(batch.sizes.max()), device=text.device) < batch.sizes[:, None]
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
            return self.projector(pooled)
        return F.pad(pooled, (0, self.llm_width - pooled.shape[1]))

    def link_loss(self, batch: GraphBatch) -> Tensor:
        """DistMult on masked edges, in a GNN pass of its own: the prompt keeps every edge."""
        hidden = masked_edges(batch.edges, len(batch.vectors), self.variant.masked_edges)
        h = self.encode(batch, ~hidden)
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
