import json
from collections import Counter

import pandas as pd
import pytest

import llm4gcl_core as gcl
from llm4gcl_core import gnp
from llm4gcl_core.gnp.linking import Linker
from llm4gcl_core.gnp.questions import read_questions
from tests import layouts


def triples(graph):
    return {graph.named(i) for i in range(len(graph.triples))}


@pytest.mark.parametrize(
    "content",
    [
        'cat\tis a\tNA\n"big" dog\tchases\tcat\n',
        '\ufeffMy facts\r\nTail;Head;Relation\r\nNA; cat;is a\r\n\r\ncat;"""big"" dog";chases\r\n',
    ],
)
def test_tables_of_triples(tmp_path, content):
    (tmp_path / "kg.tsv").write_bytes(content.encode())
    expected = {("cat", "is a", "NA"), ('"big" dog', "chases", "cat")}
    assert triples(gnp.load_knowledge_graph(tmp_path / "kg.tsv")) == expected


def test_published_layouts(tmp_path, monkeypatch):
    monkeypatch.setenv("LLM4GCL_DATA", str(tmp_path))
    layouts.install_questions(tmp_path)
    conceptnet, umls = (triples(gnp.load_knowledge_graph(name)) for name in ("conceptnet", "umls"))
    assert {("cat", "isa", "animals"), ("sea cow", "isa", "animals")} < conceptnet
    assert {("cat", "isa", "animals"), ("dog", "CHD", "animals")} < umls
    assert (len(conceptnet), len(umls)) == (19, 18)
    for name in ("arc", "riddlesense"):
        question = gnp.load_questions(name).test[0]
        assert (question.text, question.options[question.answer]) == ("What is cat 0?", "animals")
    bioasq = gnp.load_questions("bioasq")
    assert sum(q.answer == 0 for q in bioasq.train + bioasq.val + bioasq.test) == 6


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("obqa", (5457, 500)),
        ("piqa", (16113, 1838)),
        ("csqa", (9741, 1221)),
        ("pubmedqa", (500, 500)),
    ],
)
def test_real_questions(downloaded, name, sizes):
    questions = gnp.load_questions(downloaded(name))
    assert (len(questions.train) + len(questions.val), len(questions.test)) == sizes


def test_the_built_in_questions_offer_no_shortcut():
    questions = gnp.load_questions("hpo")
    train, val, test = (
        {q.text.lower() for q in part} for part in (questions.train, questions.val, questions.test)
    )
    assert not train & val and not train & test and not val & test
    often = Counter(option for q in questions.train for option in q.options)
    commonest = [
        max(q.options, key=often.__getitem__) == q.options[q.answer] for q in questions.test
    ]
    assert 0.2 < sum(commonest) / len(commonest) < 0.32


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "Question,A,B,C,Answer\nWhy?,x,y,,b\nHow?,x,y,z,x\n"),
        ("q.csv", "question;option 1;option 2;option 3;answer\nWhy?;x;y;;y\nHow?;x;y;z;A\n"),
        ("q.csv", 'question,options,answer\nWhy?,x|y,1\nHow?,"[""x"",""y"",""z""]",0\n'),
        (
            "q.jsonl",
            '{"question":"Why?","choices":["x","y"],"answer":1}\n\n{"question":"How?","choices":["x","y","z"],"answer":0}',
        ),
    ],
)
def test_own_questions(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    expected = [gnp.Question("Why?", ("x", "y"), 1), gnp.Question("How?", ("x", "y", "z"), 0)]
    assert [question for _, question in read_questions(tmp_path / name)] == expected


@pytest.mark.parametrize(
    "change",
    [
        {"answer": "z"},
        {"answer": 1},
        {"options": ["x"]},
        {"options": 3},
        {"question": ""},
        {"options": ["B", "x"], "answer": "B"},
    ],
)
def test_a_malformed_or_ambiguous_row_gives_its_line(tmp_path, change):
    good = {"question": "Why?", "options": ["x", "y"], "answer": "x"}
    (tmp_path / "q.jsonl").write_text(f"{json.dumps(good)}\n{json.dumps(good | change)}\n")
    with pytest.raises(gcl.InputError, match=r"q\.jsonl, line 2"):
        gnp.load_questions(tmp_path / "q.jsonl")


def test_an_incomplete_triple_gives_its_row():
    with pytest.raises(gcl.InputError, match="row 2"):
        gnp.load_knowledge_graph(pd.DataFrame([["a", "b", "c"], ["a", "", "c"]]))


def test_a_missing_column_names_the_argument_that_sets_it():
    with pytest.raises(gcl.InputError, match=r"no tail column.*with tail_column\.$"):
        gnp.load_knowledge_graph(pd.DataFrame({"head": ["a"], "relation": "b", "end": "c"}))


def test_linking():
    names = [
        "the",
        "dog",
        "dogged",
        "hot dog",
        "Loss of the sense of smell, type 2",
        "smell",
        "university",
        "universe",
    ]
    link = Linker(names)
    found = link("The HOT dogs, dogs; loss of the sense of smell type 2 in the university")
    assert [names[entity] for entity in found] == ["hot dog", "dog", names[4], "university"]
    assert link("the") == link("") == []
