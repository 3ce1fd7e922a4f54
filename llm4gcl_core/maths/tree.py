"""A balanced tree of clusters."""

import numpy as np


def balanced_tree(points: np.ndarray, depth: int, rng: np.random.Generator) -> np.ndarray:
    """Each point's leaf, after `depth` rounds of halving by spherical 2-means.

    The leaf's bits are its path: `leaf >> n` is the cluster `n` levels up.
    """
    clusters = [np.arange(len(points))]
    for _ in range(depth):
        clusters = [members[half] for members in clusters for half in _halve(points[members], rng)]
    leaves = np.empty(len(points), dtype=np.int64)
    for leaf, members in enumerate(clusters):
        leaves[members] = leaf
    return leaves


def _halve(points: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    halves = np.array_split(rng.permutation(len(points)), 2)
    for _ in range(10):
        first, second = (points[half].sum(0) for half in halves)
        direction = first / (np.linalg.norm(first) or 1) - second / (np.linalg.norm(second) or 1)
        halves = np.array_split(np.argsort(-points @ direction, kind="stable"), 2)
    return halves
