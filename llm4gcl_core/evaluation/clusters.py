"""How distinct the classes are in an embedding, and its t-SNE picture."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from llm4gcl_core.cache import stage
from llm4gcl_core.data.graph import UNLABELLED, TextGraph
from llm4gcl_core.data.splits import require_labels
from llm4gcl_core.maths.vectors import standardised

MAX_POINTS = 3000  # a larger graph is measured on a sample of this size


def cluster_scores(graph: TextGraph, z: Tensor) -> pd.DataFrame:
    """One row, measured in the embedding's own space: t-SNE distorts distances.

    `silhouettes` has each node's, `nmi` is that of k-means with the classes, and
    `neighbour_accuracy` is how often a node's nearest neighbour shares its class.
    """
    require_labels(graph)
    nodes = _sample(graph.labels != UNLABELLED, MAX_POINTS)
    silhouettes, nmi, agreement = _clusters(graph.check_rows(z)[nodes], graph.labels[nodes])
    row = {
        "silhouette": silhouettes.mean().item(),
        "nmi": nmi,
        "neighbour_accuracy": 100 * agreement,
    }
    return pd.DataFrame([row]).assign(silhouettes=[silhouettes.numpy()])


def tsne(graph: TextGraph, z: Tensor, points: int = MAX_POINTS) -> pd.DataFrame:
    """Columns `id`, `x`, `y` and `label`, for a sample of the labelled nodes, or else of all."""
    labelled = graph.labels != UNLABELLED
    nodes = _sample(labelled if labelled.any() else ~labelled, points)
    x, y = _tsne(graph.check_rows(z)[nodes]).double().numpy().round(2).T
    names = np.array([*graph.class_names, "no label"])[graph.labels[nodes].numpy()]
    return pd.DataFrame({"id": [graph.ids[node] for node in nodes], "x": x, "y": y, "label": names})


def _sample(eligible: Tensor, size: int) -> Tensor:
    nodes = eligible.nonzero().flatten()
    order = torch.randperm(len(nodes), generator=torch.Generator().manual_seed(0))
    return nodes[order[:size]].sort().values


@stage()
def _clusters(z: Tensor, labels: Tensor) -> tuple[Tensor, float, float]:
    from sklearn.cluster import KMeans
    from sklearn.metrics import normalized_mutual_info_score, silhouette_samples
    from sklearn.neighbors import NearestNeighbors

    points, truth = standardised(z).numpy(), labels.numpy()
    clusters = KMeans(len(np.unique(truth)), n_init=3, random_state=0).fit_predict(points)
    nearest = NearestNeighbors(n_neighbors=1).fit(points).kneighbors(return_distance=False)
    return (
        torch.tensor(silhouette_samples(points, truth, metric="cosine")),
        float(normalized_mutual_info_score(truth, clusters)),
        float(np.mean(truth[nearest[:, 0]] == truth)),
    )


@stage()
def _tsne(z: Tensor) -> Tensor:
    """[nodes, 2]. As is usual, PCA first cuts the width to 50."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    points = PCA(min(50, *z.shape), random_state=0).fit_transform(standardised(z).numpy())
    perplexity = min(30.0, (len(points) - 1) / 3)
    return torch.tensor(
        TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(points)
    )
