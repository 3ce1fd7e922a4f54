"""How a user's tables are read: the options, and the usual names of each column."""

from collections.abc import Sequence
from dataclasses import dataclass

# The first name of each is the role's own, and wins over the others.
ID = ("id", "node_id", "node", "paper_id", "doc_id", "document_id", "item_id", "key", "uid")
OTHER_IDS = ("sku", "asin", "product_id", "page_id", "article_id", "pmid", "uuid", "url")
TEXT = ("text", "raw_text", "content", "body", "description", "abstract", "summary")
TITLE = ("title",)
LABEL = ("label", "class", "category", "class_name", "subject", "topic", "y")
SPLIT = ("split", "subset", "partition")
NEIGHBOURS = (
    "neighbours", "neighbors", "neighbour", "neighbor", "neighbour_ids", "neighbor_ids",
    "neighbour_list", "neighbor_list", "adjacency", "adjacency_list", "adj", "out_links",
)  # fmt: skip
SOURCE = (
    "source", "src", "from", "source_id", "from_id", "head", "node1", "citing", "u", "start_id",
    "from_node_id",
)  # fmt: skip
TARGET = (
    "target", "dst", "to", "target_id", "to_id", "tail", "node2", "cited", "v", "dest", "end_id",
    "to_node_id",
)  # fmt: skip
WEIGHT = ("weight", "weights", "edge_weight")
# The names of a workbook's sheets, or of a JSON object's lists.
NODE_PARTS = ("nodes", "vertices")
EDGE_PARTS = ("edges", "links")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a user's tables.

    A column that is not named is found by its usual names. An empty name asks for none.
    """

    id_column: str | None = None
    text_column: str | Sequence[str] | None = None  # several are joined
    label_column: str | None = None
    split_column: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    neighbour_column: str | None = None  # a list of ids in each row
    weight_column: str | None = None
    encoding: str | None = None
    drop_unknown_edges: bool = False
    exact_labels: bool = False  # take each label as a class, whatever it looks like

    @property
    def text_columns(self) -> list[str]:
        named = self.text_column or []
        return [named] if isinstance(named, str) else list(named)

    def named(self, *roles: str) -> list[str]:
        """The columns that were named for these roles."""
        return [name for role in roles if (name := getattr(self, f"{role}_column"))]
