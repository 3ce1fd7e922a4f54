"""`load_questions`: the built-in set, the paper's benchmarks, or a user's files."""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from llm4gcl_core.data import hpo
from llm4gcl_core.data.downloads import Download, github
from llm4gcl_core.data.from_tables import PARTS
from llm4gcl_core.data.reading import FORMATS, format_of, read_table, stem_of
from llm4gcl_core.data.table import plain
from llm4gcl_core.errors import InputError
from llm4gcl_core.files import data_dir
from llm4gcl_core.gnp.questions import (
    Question,
    QuestionSet,
    parse_question,
    read_questions,
    shuffled,
)  # fmt: skip

AI2 = "https://ai2-public-datasets.s3.amazonaws.com"
OBQA = Download(
    "obqa",
    f"{AI2}/open-book-qa/OpenBookQA-V1-Sep2018.zip",
    "82368cf05df2e3b309c17d162e10b888b4d768fad6e171e0a041954c8553be46",
)
ARC = Download("arc", f"{AI2}/arc/ARC-V1-Feb2018.zip")
RIDDLES = "https://inklab.usc.edu/RiddleSense/riddlesense_dataset"
PIQA = github("ybisk/ybisk.github.io", "21edab439af693b961be2f069e8690a88d3b4e37") + "/piqa/data"
CSQA = (
    github("shizhediao/active-prompt", "6d3dacdce1bcb39268431f434d31dbfeda5c1eff") + "/dataset/CSQA"
)
PUBMEDQA = github("pubmedqa/pubmedqa", "1cbae8e92f72f20c8d3747cbb3bf5bc53554d997") + "/data"
CHECKSUMS = {
    "train.jsonl": "f805f9c96518d7b59f2f870d90f712457cda949979469d9fa3fd706ce22e0a1a",
    "train-labels.lst": "df8ae080c41f02f88e81f6932d425f4b7ee72f433ad552e6a30d45e358e8f8bb",
    "valid.jsonl": "93503cc97c679e459b065c3d13e848282e44b2a25213985bed3e5d458abef72d",
    "valid-labels.lst": "b4192dc3a2a0363d9d60ccf79800cbbe2f32ebb17726efdde6970e0b8131bceb",
    "train_rand_split.jsonl": "58ffa3c8472410e24b8c43f423d89c8a003d8284698a6ed7874355dedd09a2fb",
    "dev_rand_split.jsonl": "3210497fdaae614ac085d9eb873dd7f4d49b6f965a93adadc803e1229fd8a02a",
    "ori_pqal.json": "8b3276be8942ebbd77f3ddcda12c1749bf0e490045a736fd8438ee40cf37a41d",
    "test_ground_truth.json": "939fe566f09017d13b1ca64d2ddfee0bc2374b366048152997669cccedc44d51",
}
Parts = tuple[list[Question], list[Question], list[Question]]


def _fetch(folder: str, base: str, name: str) -> Path:
    return Download(folder, f"{base}/{name}", CHECKSUMS.get(name)).fetch()


def _zipped(download: Download, pattern: str, parts: Iterable[str]) -> Parts:
    with zipfile.ZipFile(download.fetch()) as archive:
        files = [archive.read(pattern.format(part)).splitlines() for part in parts]
    train, val, test = (
        [parse_question({plain(k): v for k, v in json.loads(line).items()}) for line in lines]
        for lines in files
    )
    return train, val, test


def _hidden_test(folder: str, base: str, pattern: str) -> Parts:
    """Where the test labels are hidden, the dev set is the test."""
    train, dev = (read_questions(_fetch(folder, base, pattern.format(p))) for p in ("train", "dev"))
    return [question for _, question in train], [], [question for _, question in dev]


def _piqa() -> Parts:
    def part(name: str) -> list[Question]:
        labels = _fetch("piqa", PIQA, f"{name}-labels.lst").read_text().split()
        table = read_table(_fetch("piqa", PIQA, f"{name}.jsonl"), ()).cells
        rows = zip(table["goal"], table["sol1"], table["sol2"], labels, strict=True)
        return [Question(goal, (first, second), int(label)) for goal, first, second, label in rows]

    return part("train"), [], part("valid")


def _pubmedqa() -> Parts:
    """LONG_ANSWER and the *_pred fields give the answer away, and are not read."""
    rows = json.loads(_fetch("pubmedqa", PUBMEDQA, "ori_pqal.json").read_bytes())
    held_out = json.loads(_fetch("pubmedqa", PUBMEDQA, "test_ground_truth.json").read_bytes())
    options = "yes", "no", "maybe"
    parts: Parts = [], [], []
    for key, row in rows.items():
        answer = options.index(row["final_decision"])
        question = Question(row["QUESTION"], options, answer, " ".join(row["CONTEXTS"]))
        parts[2 if key in held_out else 0].append(question)
    return parts


def _bioasq() -> Parts:
    files = sorted((data_dir() / "bioasq").glob("*.json"))
    if not files:
        raise InputError(
            f"BioASQ needs registration. Put its JSON files in {data_dir() / 'bioasq'}."
        )
    options, questions = ("yes", "no"), []
    for file in files:
        try:
            for row in json.loads(file.read_bytes())["questions"]:
                if row["type"] == "yesno":
                    context = " ".join(snippet["text"] for snippet in row["snippets"])
                    answer = options.index(row["exact_answer"].strip(" .").lower())
                    questions.append(Question(row["body"], options, answer, context))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{file} is not in BioASQ's layout: {error!r}") from None
    return _split_at_random(questions)


def _split_at_random(questions: Iterable[Question]) -> Parts:
    """70%, 10% and 20%. Repeats of a question stay together."""
    groups = defaultdict(list)
    for question in questions:
        groups[question.text, question.context, frozenset(question.options)].append(question)
    mixed, cut = shuffled(list(groups.values())), [int(len(groups) * share) for share in (0.7, 0.8)]
    train, val, test = (
        [question for group in part for question in group]
        for part in (mixed[: cut[0]], mixed[cut[0] : cut[1]], mixed[cut[1] :])
    )
    return train, val, test


def _hpo() -> Parts:
    """Generated: which of these is a feature of this disease? It tests look-up, not reasoning.

    Splits are by disease name. The wrong options are the right options of the split's other
    questions, so how common a feature is says nothing about the answer.
    """
    features = defaultdict(set)
    for _, disease, key in hpo.annotations().itertuples(index=False):
        features[disease].add(key)
    namesakes = defaultdict(list)
    for disease in sorted(features):
        namesakes[plain(disease)].append(disease)
    rng, names = np.random.default_rng(0), shuffled(list(namesakes.values()))
    parts: Parts = [], [], []
    for part, groups in zip(parts, (names[2000:], names[:1000], names[1000:2000]), strict=True):
        own = [sorted(set().union(*(features[name] for name in group))) for group in groups]
        right = [str(rng.choice(sorted(features[group[0]]))) for group in groups]
        for group, keys, answer in zip(groups, own, right, strict=True):
            implied = frozenset().union(*map(hpo.lineage, keys))
            options = [answer]
            while len(options) < 4:
                other = right[rng.integers(len(right))]
                if other not in implied and other not in options:
                    options.append(other)
            order = rng.permutation(4).tolist()
            texts = tuple(hpo.terms()[options[i]].name for i in order)
            part.append(
                Question(f"Which of these is a feature of {group[0]}?", texts, order.index(0))
            )
    return parts


class Benchmark(NamedTuple):
    load: Callable[[], Parts]
    knowledge_graph: str


BENCHMARKS = {
    "hpo": Benchmark(_hpo, "hpo"),
    "obqa": Benchmark(
        lambda: _zipped(OBQA, "OpenBookQA-V1-Sep2018/Data/Main/{}.jsonl", ("train", "dev", "test")),
        "conceptnet",
    ),
    "arc": Benchmark(
        lambda: _zipped(
            ARC, "ARC-V1-Feb2018-2/ARC-Challenge/ARC-Challenge-{}.jsonl", ("Train", "Dev", "Test")
        ),
        "conceptnet",
    ),
    "piqa": Benchmark(_piqa, "conceptnet"),
    "csqa": Benchmark(lambda: _hidden_test("csqa", CSQA, "{}_rand_split.jsonl"), "conceptnet"),
    "riddlesense": Benchmark(
        lambda: _hidden_test("riddlesense", RIDDLES, "rs_{}.jsonl"), "conceptnet"
    ),
    "pubmedqa": Benchmark(_pubmedqa, "umls"),
    "bioasq": Benchmark(_bioasq, "umls"),
}


def load_questions(source: str | Path = "hpo", encoding: str | None = None) -> QuestionSet:
    """Load a benchmark by name, a file, or a folder of files named for train, dev and test.

    A file without a `split` column is split at random.
    """
    if isinstance(source, str) and source in BENCHMARKS:
        return QuestionSet(source, *BENCHMARKS[source].load()).with_validation()
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(
            f"Unknown questions {str(source)!r}. Give a file or a folder, or choose from: "
            f"{', '.join(BENCHMARKS)}."
        )
    parts = defaultdict(list)
    for file in (
        [f for f in sorted(path.iterdir()) if format_of(f) in FORMATS] if path.is_dir() else [path]
    ):
        named = [PARTS[word] for word in re.findall("[a-z]+", file.name.lower()) if word in PARTS]
        for split, question in read_questions(file, encoding):
            parts[split or (named[-1] if named and path.is_dir() else "")].append(question)
    if "" in parts and len(parts) > 1:
        raise InputError(f"Some questions in {path} have a split and {len(parts[''])} have none.")
    if "" in parts:
        train, val, test = _split_at_random(parts[""])
    elif "test" in parts:
        train, val, test = parts["train"], parts["val"], parts["test"]
    else:
        train, val, test = parts["train"], [], parts["val"]
    if not test:
        raise InputError(f"{path} has no questions to test on.")
    return QuestionSet(stem_of(path.resolve()), train, val, test).with_validation()
