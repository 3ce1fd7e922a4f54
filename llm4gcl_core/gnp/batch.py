"""The subgraphs of several questions, as the tensors that a GNN takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from llm4gcl_core import runtime
from llm4gcl_core.gnp.retrieval import Retriever, Subgraph


@dataclass(frozen=True)
class GraphBatch:
    """They are joined into one graph. An empty subgraph is one blank node."""

    vectors: Tensor  # [nodes, entity width]
    roles: Tensor  # [nodes]
    degrees: Tensor  # [nodes], in the whole knowledge graph
    likeness: Tensor  # [nodes], to the question
    edges: Tensor  # [2, edges]
    relations: Tensor  # [edges]
    closeness: Tensor  # [edges], of the names at their ends
    options_reached: Tensor  # [edges]
    sizes: Tensor  # [subgraphs]
    question: Tensor  # [subgraphs]
    option: Tensor  # [subgraphs]

    @staticmethod
    def of(retriever: Retriever, questions: Sequence[Sequence[Subgraph]]) -> "GraphBatch":
        graphs = [graph for options in questions for graph in options]
        sizes = np.array([max(1, len(graph.entities)) for graph in graphs])
        starts = sizes.cumsum() - sizes
        filled = np.repeat([len(graph.entities) > 0 for graph in graphs], sizes)
        entities = np.concatenate([graph.entities for graph in graphs])
        vectors = torch.zeros(sizes.sum(), retriever.vectors.shape[1])
        vectors[filled] = retriever.vectors[entities]
        roles, degrees, likeness = np.zeros((3, sizes.sum()), dtype=np.float32)
        roles[filled] = np.concatenate([graph.roles for graph in graphs])
        degrees[filled] = retriever.degrees[entities]
        likeness[filled] = np.concatenate([graph.likeness for graph in graphs])
        of_nodes = vectors, roles.astype(int), degrees, likeness

        edges = np.hstack([g.edges.astype(int) + s for g, s in zip(graphs, starts, strict=True)])
        triples = np.concatenate([graph.triples for graph in graphs])
        reached = np.concatenate([graph.options_reached for graph in graphs]).astype(int)
        of_edges = edges, retriever.graph.triples[triples, 1], retriever.closeness(triples), reached

        places = np.array(
            [(i, j) for i, options in enumerate(questions) for j in range(len(options))]
        )
        parts = *of_nodes, *of_edges, sizes, *places.T
        return GraphBatch(*(torch.as_tensor(part).to(runtime.device()) for part in parts))

    def keeping(self, kept: Tensor) -> "GraphBatch":
        """With only the edges that are marked."""
        return replace(
            self,
            edges=self.edges[:, kept],
            relations=self.relations[kept],
            closeness=self.closeness[kept],
            options_reached=self.options_reached[kept],
        )

    def both_ways(self, relations: int) -> "GraphBatch":
        """With each edge reversed too, under a relation of its own."""
        return replace(
            self,
            edges=torch.cat([self.edges, self.edges.flip(0)], dim=1),
            relations=torch.cat([self.relations, self.relations + relations]),
            closeness=self.closeness.repeat(2),
            options_reached=self.options_reached.repeat(2),
        )
