"""How methods, features and columns are named and coloured in every table and plot."""

import textwrap
from collections.abc import Callable, Iterable
from itertools import cycle
from typing import Any

import pandas as pd

CODED = ("method", "features", "prompt")  # the columns that hold the project's codes
NAMES = {
    "gcn": "GCN", "gat": "GAT", "graphcl": "GraphCL", "bgrl": "BGRL", "gbt": "GBT",
    "graphmae": "GraphMAE", "s2gae": "S2GAE", "embed": "embed",
    "alone": "Features alone", "smoothed": "Smoothed features", "untrained": "Untrained GNN",
    "shallow": "Shallow", "fix": "FIX (pooled)", "fix_cls": "FIX (first token)", "mlm": "MLM",
    "tacl": "TACL", "giant": "GIANT", "sas": "SAS", "idr": "IDR", "sar": "SAR", "gsa": "GSA",
    "plain_mlm": "MLM (plain model)", "plain_tacl": "TACL (plain model)",
    "plain_giant": "GIANT (plain model)", "llm_probed": "LLM's answer, with labels",
    "mixture": "Mixture", "llm_only": "LLM only", "classify": "classify",
    "hard_prompt_1": "Hard prompt 1", "hard_prompt_2": "Hard prompt 2",
    "hard_prompt_3": "Hard prompt 3", "flatten_relevance": "KG flattening, relevance",
    "flatten_breadth_first": "KG flattening, breadth first", "kaping_one_hop": "KAPING, one hop",
    "kaping_two_hops": "KAPING, two hops", "prompt_tuning": "Prompt tuning", "gnp": "GNP",
    "gnp_shuffled": "GNP, shuffled subgraphs", "gnp_no_graph": "GNP, no graph",
    "gnp_no_edges": "GNP, entities without edges",
    "full_fine_tuning": "Full fine-tuning", "lora": "LoRA", "lora_gnp": "LoRA + GNP",
    "graph_only": "Graph alone", "graph_only_shuffled": "Graph alone, shuffled",
    "llm_plus_graph": "LLM + graph", "llm_plus_graph_shuffled": "LLM + graph, shuffled",
    "gnp_no_pretraining": "GNP, no pre-training", "gnp_gat": "GNP, plain GAT",
    "gnp_no_pooling": "GNP, no pooling", "gnp_no_link_prediction": "GNP, no link prediction",
    "gnp_no_projector": "GNP, no projector", "gnp_literal": "GNP, literal equations",
    "gnp_dataset_prompt": "GNP + data-set prompt", "gnp_relational": "GNP, relational GNN",
}  # fmt: skip
HEADINGS = {
    "dataset": "Data set", "shots": "Shots", "accuracy": "Accuracy (%)", "llm": "LLM",
    "seconds": "Compute time (s)", "requests": "LLM calls", "cost": "Cost (US$)",
    "labels_per_class": "Labels per class", "macro_f1": "Macro-F1 (%)",
    "gnn_layers": "GNN layers", "words": "Words in a typical text",
    "nmi": "k-means NMI", "neighbour_accuracy": "1-NN accuracy (%)",
}  # fmt: skip

# Okabe and Ito's palette and Tol's muted one, both safe for colour-blind readers.
PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9",
    "#332288", "#999933", "#882255", "#44AA99", "#000000", "#999999",
)  # fmt: skip
COLOURS = {
    **dict(
        zip(("bgrl", "gbt", "graphcl", "gcn", "gat", "graphmae", "s2gae"), PALETTE, strict=False)
    ),
    **dict(zip(("tacl", "giant", "mlm", "fix", "fix_cls"), PALETTE[5:], strict=False)),
    **{"plain_tacl": PALETTE[0], "plain_giant": PALETTE[2], "plain_mlm": PALETTE[4]},
    **{"alone": "#BBBBBB", "smoothed": "#000000", "untrained": "#777777", "shallow": "#777777"},
    **{"embed": "#882255", "classify": "#882255", "llm_only": "#777777", "gnp": PALETTE[0]},
}


def shown(column: str, value: object) -> str:
    """Only the project's own codes are renamed: a user's data set called "gcn" is not."""
    if pd.isna(value):
        return "–"
    if isinstance(value, float) and value.is_integer():
        return f"{value:,.0f}"
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 100 else f"{value:,.1f}"
    return NAMES.get(str(value), str(value)) if column in CODED else str(value)


def distinctly(column: str, values: pd.Series) -> Callable[[Any], str]:
    """`shown` for a column; or `str`, if two of its values would then look alike."""
    distinct = values.dropna().unique().tolist()
    alike = len({shown(column, value) for value in distinct}) < len(distinct)
    return lambda value: str(value) if alike and pd.notna(value) else shown(column, value)


def heading(column: str) -> str:
    return HEADINGS.get(column, column.replace("_", " ").capitalize())


def named(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows as a reader should see them: "Method" for `method`, and "BGRL" for "bgrl"."""

    def for_a_legend(text: str) -> str:
        text = textwrap.fill(text, 46)  # a wider one leaves no room for the plot
        return f" {text}" if text.startswith("_") else text  # or it would be left out

    rows = rows.reset_index(drop=True)
    for column in rows.select_dtypes("str").columns.drop("settings", errors="ignore"):
        names = rows[column].map(distinctly(column, rows[column]), na_action="ignore")
        rows[column] = names.map(for_a_legend, na_action="ignore")
    return rows.rename(columns=heading)


def colours(names: Iterable[str]) -> dict[str, str]:
    """A seaborn palette for a column of `named` rows. A method has one colour in every plot."""
    own = {NAMES[code]: colour for code, colour in COLOURS.items()}
    distinct = list(dict.fromkeys(names))
    taken = {own[name] for name in distinct if name in own}
    free = cycle([colour for colour in PALETTE if colour not in taken] or PALETTE)
    return {name: own.get(name) or next(free) for name in distinct}
