"""Graphs unlike the study's, from Debian's package index: other languages, short texts and hubs."""

import re
from pathlib import Path

import fsspec
import pandas as pd

SECTIONS = 12


def _fields(path: Path) -> pd.DataFrame:
    """A row for each package, with the first line of each field."""
    with fsspec.open(path, "rt", compression="infer", encoding="utf-8") as file:
        stanzas = file.read().strip().split("\n\n")
    rows = [dict(re.findall(r"^([\w-]+): (.*)", stanza, re.M)) for stanza in stanzas]
    return pd.DataFrame(rows).drop_duplicates("Package").set_index("Package")


def debian(packages: Path, translation: Path, out: Path, names: bool = False) -> None:
    """Write the translated packages as a graph: summaries, sections and dependencies.

    With `names`, a node's text is only its package's name.
    """
    summaries = _fields(translation).filter(regex="^Description-(?!md5)").iloc[:, 0]
    index = _fields(packages).join(summaries.rename("summary"), how="inner")
    index = index[index["Section"].isin(index["Section"].value_counts().index[:SECTIONS])]
    texts = index.index.str.replace("-", " ") if names else index["summary"]
    needs = index["Depends"].str.findall(r"(?:^|[,|] )([^ ,:]+)").explode()
    out.mkdir(parents=True, exist_ok=True)
    nodes = pd.DataFrame({"text": texts, "label": index["Section"]}, index.index)
    nodes.to_csv(out / "nodes.csv", index_label="id")
    needs[needs.isin(index.index)].rename("target").to_csv(out / "edges.csv", index_label="source")
