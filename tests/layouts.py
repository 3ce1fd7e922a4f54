"""Made-up files in the layouts of the papers' data sets."""

import gzip
import io
import json
import tarfile
import zipfile
from dataclasses import replace

import pandas as pd

from llm4gcl_core.data import arxiv, catalogue, citations
from tests import made_up

SIZE = 60
NODES, EDGES = made_up.tables(SIZE)
PAIRS = [(int(a[1:]), int(b[1:])) for a, b in EDGES.itertuples(index=False)]
PAPER_SETS = {"pubmed": 3, "arxiv": 3, "computers": 3, "history": 3, "photo": 3}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def pubmed(root):
    rows = [
        [100 + i, f"label={i % 3 + 1}", f"w-{text.split()[0]}=0.5", "summary=w-x"]
        for i, text in enumerate(NODES.text)
    ]
    write(
        root / "Pubmed-Diabetes.NODE.paper.tab",
        "NODE\tpaper\ncat=1,2,3:label\n" + lines(rows, "\t"),
    )
    cites = [[i, f"paper:{100 + a}", "|", f"paper:{100 + b}"] for i, (a, b) in enumerate(PAIRS)]
    write(
        root / "Pubmed-Diabetes.DIRECTED.cites.tab",
        "DIRECTED\tcites\nNO_FEATURES\n" + lines(cites, "\t"),
    )
    records = [{"AB": text, **({"TI": "Title."} if i else {})} for i, text in enumerate(NODES.text)]
    write(root / "pubmed.json", json.dumps(records))


def ogb(root, as_tar=True):
    members = {
        "raw/edge": PAIRS,
        "raw/node-feat": [[i % 3, i / SIZE] for i in range(SIZE)],
        "raw/node-label": [[i % 3] for i in range(SIZE)],
        "mapping/nodeidx2paperid": [["node idx", "paper id"], *([i, 900 - i] for i in range(SIZE))],
        "mapping/labelidx2arxivcategeory": [
            ["label idx", "arxiv category"],
            *enumerate(["arxiv cs na", "arxiv cs mm", "arxiv cs lo"]),
        ],
        **{
            f"split/time/{part}": [[i] for i in range(20 * n, 20 * n + 20)]
            for n, part in enumerate(["train", "valid", "test"])
        },
    }
    root.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(root / "arxiv.zip", "w") as archive:
        for name, rows in members.items():
            archive.writestr(f"arxiv/{name}.csv.gz", gzip.compress(lines(rows).encode()))
    rows = [[900 - i, '"Title', text] for i, text in enumerate(NODES.text)]
    content = lines([[1, "unused", "paper"], *rows[::-1]], "\t").encode()
    if as_tar:
        with tarfile.open(root / "titleabs.tsv.gz", "w:gz") as archive:
            member = tarfile.TarInfo("titleabs.tsv")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    else:
        write(root / "titleabs.tsv.gz", gzip.compress(content))


def amazon(path):
    near = [str([b for a, b in PAIRS if a == i]) for i in range(SIZE)]
    table = {
        "category": NODES.label,
        "text": NODES.text,
        "label": NODES.index % 3,
        "node_id": NODES.index,
        "neighbour": near,
    }
    write(path, pd.DataFrame(table).to_csv(index=False))


def install_graphs(root):
    pubmed(root / "pubmed")
    ogb(root / "arxiv")
    for name in ("Computers", "History", "Photo"):
        amazon(root / name.lower() / f"{name}.csv")


def accept_made_up_graphs(set_attribute=setattr, set_item=dict.__setitem__):
    """Swap the real files' checksums and counts for the made-up ones'."""
    for module, name in (
        (citations, "PUBMED_NODES"),
        (citations, "PUBMED_TEXTS"),
        (arxiv, "GRAPH"),
    ):
        set_attribute(module, name, replace(getattr(module, name), sha256=None, git_blob=None))
    for name, classes in PAPER_SETS.items():
        entry = replace(
            catalogue.CATALOGUE[name], nodes=SIZE, classes=classes, edge_rows=len(PAIRS)
        )
        set_item(catalogue.CATALOGUE, name, entry)


def nested_questions(keys="ABC"):
    rows = []
    for row in made_up.questions()[0].itertuples():
        choices = [
            {"label": key, "text": text} for key, text in zip(keys, row.options, strict=False)
        ]
        rows.append(
            {
                "question": {"stem": row.question, "choices": choices},
                "answerKey": keys[row.options.index(row.answer)],
            }
        )
    return "\n".join(map(json.dumps, rows))


def install_questions(root):
    """ARC, RiddleSense, BioASQ, ConceptNet and UMLS."""
    (root / "arc").mkdir(parents=True)
    with zipfile.ZipFile(root / "arc/ARC-V1-Feb2018.zip", "w") as archive:
        for part in ("Train", "Dev", "Test"):
            archive.writestr(
                f"ARC-V1-Feb2018-2/ARC-Challenge/ARC-Challenge-{part}.jsonl",
                nested_questions("123"),
            )
    for part in ("train", "dev"):
        write(root / f"riddlesense/rs_{part}.jsonl", nested_questions())
    asked = [
        {
            "type": "yesno",
            "body": f"Is {word} fruit?",
            "exact_answer": "Yes" if word in made_up.TOPICS["fruit"] else "no",
            "snippets": [{"text": word}],
        }
        for word in made_up.WORDS
    ]
    write(root / "bioasq/training.json", json.dumps({"questions": [*asked, {"type": "list"}]}))

    triples = made_up.questions()[1].to_numpy().tolist()
    rows = [
        ["/a/[x]", "/r/IsA", f"/c/en/{head}/n/wn", f"/c/en/{tail}", "{}"]
        for head, _, tail in triples
    ]
    rows += [
        ["/a/[x]", "/r/IsA", "/c/fr/chat", "/c/en/animals", "{}"],
        ["/a/[x]", "/r/IsA", "/c/en/sea_cow", "/c/en/animals", "{}"],
    ]
    write(
        root / "conceptnet/conceptnet-assertions-5.7.0.csv.gz",
        gzip.compress(lines(rows, "\t").encode()),
    )
    names = [
        [f"C{word}", language, status, "", "PF", "", "Y", *[""] * 7, name, "0", "N", ""]
        for word in [*made_up.WORDS, *made_up.TOPICS]
        for language, status, name in (
            ("FRE", "P", "le mot"),
            ("ENG", "S", f"{word} (alias)"),
            ("ENG", "P", word),
        )
    ]
    write(root / "umls/MRCONSO.RRF", lines(names, "|"))
    relations = [
        [f"C{tail}", "", "", "CHD", f"C{head}", "", "", "isa" * (head != "dog"), ""]
        for head, _, tail in triples
    ]
    write(root / "umls/MRREL.RRF", lines(relations, "|"))
