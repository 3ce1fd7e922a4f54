"""Knowledge graphs: HPO, ConceptNet, UMLS, or any table of triples."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from llm4gcl_core.data import hpo
from llm4gcl_core.data.downloads import Download
from llm4gcl_core.data.reading import Source, format_of, opened, read_table, text_lines
from llm4gcl_core.data.table import plain
from llm4gcl_core.errors import InputError
from llm4gcl_core.files import data_dir

CONCEPTNET = Download(
    "conceptnet",
    "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz",
)
COLUMNS = {
    "head_column": ("head", "subject", "source", "from", "entity1", "h"),
    "relation_column": ("relation", "predicate", "rel", "type", "label", "r"),
    "tail_column": ("tail", "object", "target", "to", "entity2", "t"),
}
Triple = tuple[str, str, str]


@dataclass(frozen=True, eq=False, repr=False)
class KnowledgeGraph:
    name: str
    entities: list[str]
    relations: list[str]
    triples: np.ndarray  # [triples, 3]: head, relation, tail

    def named(self, triple: int) -> Triple:
        head, relation, tail = self.triples[triple]
        return self.entities[head], self.relations[relation], self.entities[tail]

    def __repr__(self) -> str:
        sizes = f"{len(self.entities):,} entities, {len(self.triples):,} triples"
        return f"KnowledgeGraph({self.name!r}: {sizes})"


def load_knowledge_graph(
    source: Source = "hpo",
    encoding: str | None = None,
    head_column: str | None = None,
    relation_column: str | None = None,
    tail_column: str | None = None,
) -> KnowledgeGraph:
    """Load "hpo", "conceptnet" or "umls"; a table of triples; ConceptNet's assertions file; or a
    folder with UMLS's MRCONSO.RRF and MRREL.RRF. Entities with the same name are merged."""
    named = [head_column, relation_column, tail_column]
    if isinstance(source, pd.DataFrame):
        return _from_rows("triples", _table(source, encoding, named))
    if source == "hpo":
        return _from_rows("hpo", _hpo())
    path = Path(source).expanduser()
    if source in ("conceptnet", "umls"):
        path = CONCEPTNET.fetch() if source == "conceptnet" else data_dir() / "umls"
    if path.is_dir() or source == "umls":
        return _from_rows("umls", pd.DataFrame(_umls(path)))
    if format_of(path) in (".csv", ".tsv") and _is_conceptnet(path):
        return _from_rows("conceptnet", pd.DataFrame(_conceptnet(path)))
    return _from_rows(path.name.split(".")[0], _table(path, encoding, named))


def _from_rows(name: str, rows: pd.DataFrame) -> KnowledgeGraph:
    if rows.empty:
        raise InputError(f"The knowledge graph {name!r} has no triples.")
    rows = rows[rows[0] != rows[2]].drop_duplicates()
    ends, entities = pd.factorize(pd.concat([rows[0], rows[2]]), sort=True)
    kinds, relations = pd.factorize(rows[1], sort=True)
    triples = np.stack([ends[: len(rows)], kinds, ends[len(rows) :]], axis=1)
    return KnowledgeGraph(name, entities.tolist(), relations.tolist(), triples)


def _table(source: Source, encoding: str | None, named: list[str | None]) -> pd.DataFrame:
    usual = [name for names in COLUMNS.values() for name in names]
    table = read_table(source, [*usual, *filter(None, named)], encoding)
    recognised = sum(plain(name) in usual for name in table.header)
    if len(table.header) == 3 and recognised < 2 and not any(named):
        table, columns = table.with_header_as_data(), [0, 1, 2]
    else:
        roles = zip(COLUMNS.items(), named, strict=True)
        columns = [table.require(option, given, names) for (option, names), given in roles]
    rows = pd.DataFrame({place: table.text(column) for place, column in enumerate(columns)})
    if (incomplete := (rows == "").any(axis=1)).any():
        raise InputError(f"{table.where(incomplete.argmax())}: a triple needs all three parts.")
    return rows


def _hpo() -> pd.DataFrame:
    terms, links = hpo.terms(), hpo.annotations()
    diseases = dict(zip(links["database_id"], links["disease_name"], strict=True))
    features = zip(links["disease_name"], links["hpo_id"], strict=True)
    rows = [(disease, "has feature", terms[key].name) for disease, key in features]
    rows += [
        (gene, "is a gene of", diseases[key])
        for gene, key in hpo.genes().itertuples(index=False)
        if key in diseases
    ]
    rows += [
        (term.name, "is a", terms[parent].name)
        for key, term in terms.items()
        for parent in term.parents
        if hpo.PHENOTYPIC_ABNORMALITY in hpo.lineage(key)
    ]
    return pd.DataFrame(rows)


def _is_conceptnet(path: Path) -> bool:
    with opened(path) as file:
        return b"/a/[" in file.read(7)  # after a byte-order mark, if any


def _records(path: Path, separator: str, needed: int) -> Iterator[list[str]]:
    for number, line in enumerate(text_lines(path), 1):
        fields = line.split(separator, needed)
        if len(fields) >= needed:
            yield fields
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected at least {needed} fields.")


def _conceptnet(path: Path) -> Iterator[Triple]:
    """The English assertions. The dump is 10 GB unpacked, so it is streamed."""
    for _, relation, head, tail, *_ in _records(path, "\t", 4):
        if head.startswith("/c/en/") and tail.startswith("/c/en/"):
            head, tail = (uri.split("/")[3].replace("_", " ") for uri in (head, tail))
            yield head, relation.rsplit("/", 1)[1].lower(), tail


def _umls(folder: Path) -> Iterator[Triple]:
    names: dict[str, str] = {}
    for row in _records(folder / "MRCONSO.RRF", "|", 15):
        preferred = (row[2], row[4], row[6]) == ("P", "PF", "Y")
        if row[1] == "ENG" and (preferred or row[0] not in names):
            names[row[0]] = row[14]
    for row in _records(folder / "MRREL.RRF", "|", 8):
        if row[0] in names and row[4] in names:  # UMLS states the second concept's relation
            yield names[row[4]], (row[7] or row[3]).replace("_", " "), names[row[0]]
