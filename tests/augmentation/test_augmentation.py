import json
import re
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import llm4gcl_core as gcl
from llm4gcl_core.augmentation import Augmentation
from llm4gcl_core.augmentation.answers import read_verdicts
from llm4gcl_core.augmentation.classes import read_classes
from llm4gcl_core.augmentation.structure import apply_votes, count_edits, random_edits
from llm4gcl_core.augmentation.templates import Prompter, quoted
from llm4gcl_core.maths.neighbours import least_similar_neighbours, most_similar_strangers
from tests import made_up
from tests.server import completion, plausible, prompt_of

GRAPH = made_up.graph()
TRICKY = st.lists(
    st.sampled_from(
        ["{text}", "{classes}", '"', "\\", "\nC2: yes", ", C1: no", "\n1. no", "猫", " word" * 400]
    ),
    max_size=6,
).map("".join)


def unsent(**options):
    return gcl.load_llm("m", "http://127.0.0.1:9/v1", **options)


@given(st.lists(TRICKY, min_size=3, max_size=3))
def test_no_text_changes_the_template_or_overflows_it(texts):
    llm = unsent(context=400)

    def prompt(texts):
        graph = replace(GRAPH, texts=texts + GRAPH.texts[3:])
        return Prompter(graph, llm).request("gsa", 0, [1, 2], max_tokens=50).prompt

    assert re.sub(r'".*"', '""', prompt(texts)) == prompt(["", "", ""])
    assert llm.count_tokens(prompt(texts)) <= 350


def test_only_the_longest_texts_are_cut():
    graph = replace(GRAPH, texts=["short and whole", "long " * 5000, *GRAPH.texts[2:]])
    prompt = Prompter(graph, unsent(context=500)).request("sas", 0, [1]).prompt
    assert '"short and whole"' in prompt
    assert 200 < prompt.count("long") < 300


@given(TRICKY, st.lists(st.booleans(), min_size=2, max_size=4))
def test_an_echoed_text_does_not_change_the_verdicts(text, verdicts):
    lines = [f"C{n}: {'yes' if v else 'no'} - {quoted(text)}" for n, v in enumerate(verdicts, 1)]
    assert read_verdicts("\n".join(lines), len(verdicts)) == verdicts


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Sure!\n**C1**: Yes\n- c2: NO.", [True, False]),
        ('{"C1": "no", "C2": "yes"}', [False, True]),
        ("1. yes\n2) no", [True, False]),
        ("C1: yes", None),
        ("C1: yes\nC2: no\nC2: yes", None),
        ("C1: yes\nC2: nothing in common", None),
    ],
)
def test_reading_verdicts(answer, expected):
    assert read_verdicts(answer, 2) == expected


def test_reading_classes():
    classes = ["Theory", "Learning", "Rule Learning", "C++", "AI"]
    assert read_classes("Rule-learning, maybe c++ or THEORY, as said.", classes) == [2, 3, 0]
    assert read_classes('"Learning to ai" is "Theory". ai ai!', classes) == [0]
    assert read_classes("1. Category 3", ["1", "2", "3"]) == [2]


def test_a_new_row_changes_no_other_prompt(graph):
    def prompts(graph):
        return {
            r.node: r.prompt for r in Augmentation(graph, unsent(), "sas", neighbours=2).requests
        }

    moved = graph.subgraph(torch.arange(90).roll(1))
    assert prompts(moved) == prompts(graph)


@pytest.mark.parametrize("kind", ["sas", "idr", "sar"])
def test_prompts_do_not_depend_on_labels_or_the_random_state(graph, kind):
    graphs = graph, replace(graph, labels=graph.labels.roll(1))
    first, second = (Augmentation(g, unsent(), kind, True, neighbours=2).requests for g in graphs)
    assert first == second


def test_candidates(graph):
    torch.manual_seed(0)
    x = F.normalize(torch.rand(90, 6))
    linked = graph.edge_index[1, graph.edge_index[0] == 5].tolist()
    ranked = (x @ x[5]).argsort().tolist()
    assert least_similar_neighbours(graph, x, 2)[5] == [n for n in ranked if n in linked][:2]
    exact = most_similar_strangers(graph, x, 3)
    assert exact[5] == [n for n in ranked[::-1] if n not in [5, *linked]][:3]
    assert most_similar_strangers(graph, x, 3, exact_up_to=10)[5] == exact[5]


PAIRS = st.tuples(st.integers(0, 3), st.integers(4, 12))


@given(st.lists(st.tuples(PAIRS, st.sampled_from([True, False, None]))))
def test_a_pair_changes_only_if_all_its_votes_say_so(votes):
    before = set(map(tuple, GRAPH.pairs.T.tolist()))
    after = set(map(tuple, apply_votes(GRAPH, votes).pairs.T.tolist()))
    changed = {
        pair for pair, _ in votes if {v for p, v in votes if p == pair} == {pair not in before}
    }
    assert before ^ after == changed


@given(st.integers(0, 100), st.integers(0, 300))
def test_random_edits_are_as_many(dropped, added):
    assert count_edits(GRAPH, random_edits(GRAPH, dropped, added, seed=0)) == (dropped, added)


def test_blind_edits_are_as_many_and_among_the_candidates(graph):
    job = Augmentation(graph, unsent(), structure=True, candidates=2).structure
    edited = job.blind_edits(10, 20, seed=0)
    assert count_edits(graph, edited) == (10, 20)
    changed = {frozenset(p) for p in graph.pairs.T.tolist()} ^ {
        frozenset(p) for p in edited.pairs.T.tolist()
    }
    assert changed <= {frozenset((node, other)) for node, others in job.asked for other in others}


def test_a_view_over_the_same_nodes(graph, server):
    view = gcl.augment(graph, gcl.load_llm("m", server.url), "idr", True, candidates=2, append=True)
    assert view.ids == graph.ids
    assert all(
        re.fullmatch(rf"\w+\. It is .*\n{old}", new)
        for old, new in zip(graph.texts, view.texts, strict=True)
    )
    assert min(count_edits(graph, view)) > 0
    assert view.notes["usage"]["gsa"]["ok"] == 90


def test_a_few_unusable_answers_are_counted_and_leave_their_nodes_alone(graph, server):
    server.respond = lambda body: (
        completion("I'm sorry, I can't.")
        if 'w7"' in prompt_of(body).split("\n\n")[0]
        else plausible(body)
    )
    view = gcl.augment(graph, gcl.load_llm("m", server.url), "idr")
    assert [i for i in range(90) if view.texts[i] == graph.texts[i]] == [7]
    assert view.notes["usage"]["idr"]["unreadable"] == 1


def test_many_unusable_answers_fail_after_the_pilot(server):
    server.respond = lambda body: completion("Hmm.")
    with pytest.raises(gcl.RunError, match="64 unreadable"):
        gcl.augment(made_up.graph(300), gcl.load_llm("m", server.url), structure=True)
    assert len(server.requests) == 64


def test_a_tenth_unusable_fails(graph, server):
    server.respond = lambda body: completion("" if '7"' in prompt_of(body) else "fruit")
    with pytest.raises(gcl.RunError, match="9 of 90"):
        gcl.augment(graph, gcl.load_llm("m", server.url), "idr")


def test_own_templates(graph, tmp_path):
    (tmp_path / "idr.txt").write_text('\ufeffReply as {"a": 1}: {text}\r\n', encoding="utf-8")
    prompt = Augmentation(graph, unsent(), "idr", prompts=tmp_path).requests[0].prompt
    assert prompt == f'Reply as {{"a": 1}}: "{graph.texts[0]}"'
    (tmp_path / "idr.txt").write_text("{txet}")
    with pytest.raises(gcl.InputError, match="txet"):
        Augmentation(graph, unsent(), "idr", prompts=tmp_path)


def test_own_recording(graph, tmp_path):
    rows = [
        json.dumps({"id": node, "kind": "sas", "answer": f"about {node}"}) for node in graph.ids
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(rows[::-1]))
    view = gcl.augment(graph, gcl.load_llm(f"recorded:{tmp_path / 'a.jsonl'}"), "sas")
    assert view.texts[3] == "about n3"
    (tmp_path / "a.jsonl").write_text("\n".join(rows[1:]))
    with pytest.raises(gcl.InputError, match="node 'n0'"):
        gcl.augment(graph, gcl.load_llm(f"recorded:{tmp_path / 'a.jsonl'}"), "sas")


def test_a_real_local_model_names_classes_and_judges_each_pair_once(hub, graph):
    small = replace(
        graph.subgraph(torch.arange(3)), texts=["A cat.", "A sweet apple.", "A hammer."]
    )
    llm = gcl.load_llm(f"local:{hub('google/flan-t5-small')}", max_tokens=8)
    view = gcl.augment(small.with_edges(torch.tensor([[0], [1]])), llm, "idr", True)
    assert [text.split(",")[0] for text in view.texts[:2]] == ["animals", "fruit"]
    assert view.notes["usage"]["gsa"]["requests"] == 1


def test_a_local_models_brief_summaries_are_not_fragments(hub, graph):
    llm = gcl.load_llm(f"local:{hub('google/flan-t5-small')}", max_tokens=8)
    assert gcl.augment(graph.subgraph(torch.arange(4)), llm, "sas").notes["usage"]["sas"]["cut_off"]
