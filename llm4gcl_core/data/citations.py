"""Cora, CiteSeer, M10 and PubMed: papers with their texts, joined by citations."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from llm4gcl_core.data.downloads import Download, github
from llm4gcl_core.data.from_tables import ReadOptions, graph_from_tables
from llm4gcl_core.data.graph import TextGraph

LLM4NG = github("jianxiangyu/LLM4NG", "d0d2904329aed3bf9df4ce0b7bea9ef251d2c6d6") + "/dataset"
TAPE = github("XiaoxinHe/TAPE", "331e61664be928847af439b27de661eb8f182205") + "/dataset"

CORA_TEXTS = Download(
    "cora",
    f"{LLM4NG}/cora_process/raw_text.txt",
    "2cac9c11a11ec1c06d1e5b6df12668dfb1569dbc4d83a54ba1a38729bff254a6",
)
CORA_EDGES = Download(
    "cora",
    f"{LLM4NG}/cora_orig/cora.cites.gz",
    "bbbfde6021351d71f93e46c308e99c9cd9755c48f9a990791da1749977a65643",
)
CORA_NODES = Download(
    "cora",
    github("neo4j/graph-data-science-client", "aafe07f527a439ee4371601718a8aeffbda156f7")
    + "/src/graphdatascience/resources/cora/cora_nodes.parquet.gzip",
    "c54c0625af98570287dcb25e9f29e0b229948352a8de1dbf202fa39f36bfe591",
)
CORA_CLASSES = (
    "Neural Networks", "Rule Learning", "Reinforcement Learning", "Probabilistic Methods",
    "Theory", "Genetic Algorithms", "Case Based",
)  # fmt: skip

CITESEER_TEXTS = Download(
    "citeseer",
    f"{TAPE}/CiteSeer-Orig/citeseer_texts.txt",
    "9070723640766aaa09875ce72397a4325feecac968ed9fb44152820b651f1f17",
)
CITESEER_EDGES = Download(
    "citeseer",
    f"{TAPE}/CiteSeer-Orig/citeseer.cites",
    "cd9730630eaaa745058c2cd2cce6b9afb79ca71278a479aebec55f4cf5eb7f30",
)
CITESEER_CLASSES = {
    "Agents": "Agents",
    "AI": "Artificial Intelligence",
    "DB": "Databases",
    "HCI": "Human-Computer Interaction",
    "IR": "Information Retrieval",
    "ML": "Machine Learning",
}

M10 = github("GRAND-Lab/TriDNR", "d8173798c1446a9a8259248d55e791d70b64787e") + "/data/M10"
M10_TITLES = Download(
    "m10", f"{M10}/docs.txt", "d26da5fbad3c6eefeb5a0fe8606890a6c6587a30496fa7b6f58d495f30af4ec8"
)
M10_LABELS = Download(
    "m10", f"{M10}/labels.txt", "54bb8782049752257ab64e4a3f75dd09cd9b872b52ef643b0860002797a6e4a3"
)
M10_EDGES = Download(
    "m10", f"{M10}/adjedges.txt", "4548d0f8b53a38c782a348f1465ab4ae8358f1a3b5ee1ecc69607c0cac292388"
)

PUBMED_NODES = Download(
    "pubmed",
    f"{LLM4NG}/PubMed_orig/data/Pubmed-Diabetes.NODE.paper.tab",
    git_blob="99c58208ab8447cee8504f7c9f832112b1fda1e7",
)
PUBMED_TEXTS = Download(
    "pubmed",
    f"{LLM4NG}/PubMed_orig/pubmed.json",
    git_blob="5907f2c938f10339f2f2f3a2740824d3c8eee12d",
)
PUBMED_EDGES = Download("pubmed", f"{LLM4NG}/PubMed_orig/data/Pubmed-Diabetes.DIRECTED.cites.tab")
PUBMED_CLASSES = {
    "label=1": "Experimental diabetes mellitus",
    "label=2": "Type 1 diabetes mellitus",
    "label=3": "Type 2 diabetes mellitus",
}


def cora() -> TextGraph:
    nodes = pd.read_parquet(CORA_NODES.fetch())
    texts, previous = [], ("", "")
    for line in _lines(CORA_TEXTS.fetch()):
        title, _, abstract = line.removeprefix("Title:").partition("Abstract:")
        parts = title.strip(), abstract.strip()
        # Where a paper had no title or abstract, the file repeats the previous paper's.
        texts.append(" ".join(new for new, old in zip(parts, previous, strict=True) if new != old))
        previous = parts
    edges = pd.read_csv(CORA_EDGES.fetch(), sep="\t", header=None, dtype=str)
    graph = papers(nodes["nodeId"], texts, [CORA_CLASSES[i] for i in nodes["subject"]], edges)
    return replace(graph, features=torch.tensor(np.stack(nodes["features"]), dtype=torch.float32))


def citeseer() -> TextGraph:
    lines = _lines(CITESEER_TEXTS.fetch())
    labels = [CITESEER_CLASSES[label.strip()] for label in lines[2::3]]
    edges = pd.read_csv(CITESEER_EDGES.fetch(), sep="\t", header=None, dtype=str)
    return papers(lines[::3], lines[1::3], labels, edges)


def m10() -> TextGraph:
    def by_id(download: Download) -> dict[str, str]:
        rows = (line.partition(" ") for line in _lines(download.fetch()))
        return {paper: rest for paper, _, rest in rows}

    titles, labels, cited = by_id(M10_TITLES), by_id(M10_LABELS), by_id(M10_EDGES)
    edges = pd.DataFrame([(paper, other) for paper in titles for other in cited[paper].split()])
    return papers(list(titles), list(titles.values()), [labels[paper] for paper in titles], edges)


def pubmed() -> TextGraph:
    rows = [line.split("\t") for line in _lines(PUBMED_NODES.fetch())[2:]]
    words = [dict(cell.split("=") for cell in row if cell.startswith("w-")) for row in rows]
    records = pd.DataFrame(json.loads(PUBMED_TEXTS.fetch().read_bytes()))[["TI", "AB"]].fillna("")
    edges = [re.findall(r"paper:(\d+)", line) for line in _lines(PUBMED_EDGES.fetch())[2:]]
    graph = papers(
        [row[0] for row in rows],
        (records["TI"] + " " + records["AB"]).tolist(),
        [PUBMED_CLASSES[row[1]] for row in rows],
        pd.DataFrame(edges),
    )
    features = pd.DataFrame(words).astype("float32").fillna(0)
    return replace(graph, features=torch.tensor(features.to_numpy()))


def papers(ids: Sequence, texts: Sequence, labels: Sequence, edges: pd.DataFrame) -> TextGraph:
    nodes = pd.DataFrame({"id": list(ids), "text": list(texts), "label": list(labels)})
    graph = graph_from_tables(nodes, edges, ReadOptions(drop_unknown_edges=True))
    return replace(graph, node_kind="research paper", edge_meaning="one cites the other")


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").rstrip("\n").split("\n")
