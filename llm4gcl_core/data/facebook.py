"""Verified Facebook pages, joined by mutual likes. A page's text is only its name."""

from dataclasses import replace

import pandas as pd

from llm4gcl_core.data.downloads import Download, github
from llm4gcl_core.data.from_tables import ReadOptions, graph_from_tables
from llm4gcl_core.data.graph import TextGraph

MUSAE = github("benedekrozemberczki/MUSAE", "5f901232957b6c9985d750aac48cda39a4b24285") + "/input"
PAGES = Download(
    "facebook",
    f"{MUSAE}/target/facebook_target.csv",
    "7bd96eafea3c2ca40f44bfa9e73642194696c21e38c7b29ed409c32ad14075cd",
)
LIKES = Download(
    "facebook",
    f"{MUSAE}/edges/facebook_edges.csv",
    "7c50d8f02a75cc0829577814a1fc14535164daa38d79c3612340c9e9cdbd4022",
)


def facebook() -> TextGraph:
    pages = pd.read_csv(PAGES.fetch(), dtype=str, na_filter=False)
    labels = pages["page_type"].replace("tvshow", "TV show")
    nodes = pd.DataFrame({"id": pages["id"], "text": pages["page_name"], "label": labels})
    return replace(
        graph_from_tables(nodes, pd.read_csv(LIKES.fetch(), dtype=str), ReadOptions()),
        node_kind="Facebook page",
        edge_meaning="they like each other",
    )
