"""The subgraphs of several questions, as the tensors that a GNN takes."""

from collections.abc import Sequence
from dataclasses import dataclass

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
        entities = np.concatenate([graph.entities for graph in graphs])
        vectors = torch.zeros(sizes.sum(), retriever.vectors.shape[1])
        vectors[filled] = retriever.vectors[entities]
        roles = np.zeros(sizes.sum(), dtype=int)
        roles[filled] = np.concatenate([graph.roles for graph in graphs])
        degrees = np.zeros(sizes.sum(), dtype=np.float32)
        degrees[filled] = retriever.degrees[entities]
        edges = np.hstack([g.edges.astype(int) + s for g, s in zip(graphs, starts, strict=True)])
        relations = retriever.graph.triples[np.concatenate([g.triples for g in graphs]), 1]
        places = np.array(
            [(i, j) for i, options in enumerate(questions) for j in range(len(options))]
        )
        parts = vectors, roles, degrees, edges, relations, sizes, *places.T
        return GraphBatch(*(torch.as_tensor(part).to(runtime.device()) for part in parts))
