"""ogbn-arxiv, with abstracts and OGB's split by year; and arxiv-2023, with titles alone."""

import csv
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from llm4gcl_core.data.citations import papers
from llm4gcl_core.data.downloads import Download, github
from llm4gcl_core.data.graph import Split, TextGraph

OGB = "https://snap.stanford.edu/ogb/data"
GRAPH = Download(
    "arxiv",
    f"{OGB}/nodeproppred/arxiv.zip",
    "49f85c801589ecdcc52cfaca99693aaea7b8af16a9ac3f41dd85a5f3193fe276",
)
TEXTS = Download("arxiv", f"{OGB}/misc/ogbn_arxiv/titleabs.tsv.gz")
ARXIV_2023 = (
    github("TRAIS-Lab/LLM-Structured-Data", "6a25eca725b44fe95eea25dc5e69f32765244896")
    + "/dataset/arxiv_2023/raw"
)
TABLES_2023 = {
    name: Download("arxiv_titles", f"{ARXIV_2023}/{name}.csv.gz", sha256)
    for name, sha256 in {
        "ids": "0ac8f112043c20227acd1c59741617e11bbcb87b2c571fb8ae098dfbf8ccc15c",
        "titles": "15e583319efdb8632d8ff64aa3948811da89b73744e3203a1bcef0c3fdd95a38",
        "labels": "63a562fd69f8bb9abb6354c2fa998ef223d4d4199c1e40126d6876f13d34e3b6",
        "edges": "5f2db3fcbbfb34a830622fa62f413254119aec915f105013a6ca3de206b5c090",
    }.items()
}
CATEGORIES = {
    "ai": "Artificial Intelligence", "ar": "Hardware Architecture",
    "cc": "Computational Complexity", "ce": "Computational Engineering, Finance, and Science",
    "cg": "Computational Geometry", "cl": "Computation and Language",
    "cr": "Cryptography and Security", "cv": "Computer Vision and Pattern Recognition",
    "cy": "Computers and Society", "db": "Databases",
    "dc": "Distributed, Parallel, and Cluster Computing", "dl": "Digital Libraries",
    "dm": "Discrete Mathematics", "ds": "Data Structures and Algorithms",
    "et": "Emerging Technologies", "fl": "Formal Languages and Automata Theory",
    "gl": "General Literature", "gr": "Graphics", "gt": "Computer Science and Game Theory",
    "hc": "Human-Computer Interaction", "ir": "Information Retrieval",
    "it": "Information Theory", "lg": "Machine Learning", "lo": "Logic in Computer Science",
    "ma": "Multiagent Systems", "mm": "Multimedia", "ms": "Mathematical Software",
    "na": "Numerical Analysis", "ne": "Neural and Evolutionary Computing",
    "ni": "Networking and Internet Architecture", "oh": "Other Computer Science",
    "os": "Operating Systems", "pf": "Performance", "pl": "Programming Languages",
    "ro": "Robotics", "sc": "Symbolic Computation", "sd": "Sound", "se": "Software Engineering",
    "si": "Social and Information Networks", "sy": "Systems and Control",
}  # fmt: skip


def arxiv() -> TextGraph:
    def member(name: str, header: int | None = None) -> pd.DataFrame:
        with zipfile.ZipFile(path) as archive, archive.open(f"arxiv/{name}.csv.gz") as file:
            return pd.read_csv(file, header=header, compression="gzip")

    path = GRAPH.fetch()
    ids = member("mapping/nodeidx2paperid", 0)["paper id"].astype(str)
    # The misspelling is in the archive.
    codes = member("mapping/labelidx2arxivcategeory", 0).set_index("label idx")["arxiv category"]
    labels = [CATEGORIES[code.split()[-1]] for code in codes[member("raw/node-label")[0]]]
    texts = _texts(TEXTS.fetch())
    edges = member("raw/edge").apply(lambda column: ids.to_numpy()[column])
    parts = [member(f"split/time/{part}")[0] for part in ("train", "valid", "test")]
    return replace(
        papers(ids, [texts[paper] for paper in ids], labels, edges),
        split=Split(*(torch.tensor(part.to_numpy()) for part in parts)),
        features=torch.tensor(member("raw/node-feat").to_numpy(), dtype=torch.float32),
    )


def arxiv_titles() -> TextGraph:
    def table(name: str) -> pd.DataFrame:
        return pd.read_csv(TABLES_2023[name].fetch(), dtype=str, na_filter=False)

    ids = table("ids")["ids"].to_numpy()
    labels = [CATEGORIES[code.removeprefix("cs.").lower()] for code in table("labels")["labels"]]
    edges = table("edges").astype(int).apply(lambda rows: ids[rows])
    return papers(ids, table("titles")["titles"], labels, edges)


def _texts(path: Path) -> dict[str, str]:
    layout = {"sep": "\t", "names": ["id", "title", "abstract"], "quoting": csv.QUOTE_NONE}
    if tarfile.is_tarfile(path):  # despite its name, the file is reported to be a tar archive
        with tarfile.open(path) as archive:
            table = next(member for member in archive if member.name.endswith("titleabs.tsv"))
            rows = pd.read_csv(archive.extractfile(table), dtype=str, na_filter=False, **layout)
    else:
        rows = pd.read_csv(path, dtype=str, na_filter=False, **layout)
    return dict(zip(rows["id"], rows["title"] + ". " + rows["abstract"], strict=True))
