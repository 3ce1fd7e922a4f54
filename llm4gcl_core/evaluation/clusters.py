"""How distinct the classes are in an embedding, and its t-SNE picture."""

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import normalized_mutual_info_score, silhouette_samples
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

from llm4gcl_core.data.graph import UNLABELLED
from llm4gcl_core.maths.vectors import standardised

MAX_POINTS = 3000  # a larger graph is measured and drawn on a sample of this size


def sample_labelled(labels: Tensor, size: int = MAX_POINTS) -> Tensor:
    nodes = (labels != UNLABELLED).nonzero().flatten()
    order = torch.randperm(len(nodes), generator=torch.Generator().manual_seed(0))
    return nodes[order[:size]].sort().values


def cluster_scores(z: Tensor, labels: Tensor) -> dict[str, np.ndarray]:
    """Measured in the embedding's own space: t-SNE distorts distances."""
    points, truth = standardised(z).numpy(), labels.numpy()
    clusters = KMeans(len(np.unique(truth)), n_init=3, random_state=0).fit_predict(points)
    nearest = NearestNeighbors(n_neighbors=1).fit(points).kneighbors(return_distance=False)
    return {
        "silhouette": silhouette_samples(points, truth, metric="cosine"),  # per node
        "neighbour_agrees": truth[nearest[:, 0]] == truth,  # per node
        "nmi": np.array(normalized_mutual_info_score(truth, clusters)),
    }


def tsne(z: Tensor) -> np.ndarray:
    """[nodes, 2]. As is usual, PCA first cuts the width to 50."""
    points = PCA(min(50, *z.shape), random_state=0).fit_transform(standardised(z).numpy())
    perplexity = min(30.0, (len(points) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(points)
