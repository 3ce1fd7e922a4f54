from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from llm4gcl_core import gnp
from llm4gcl_core.gnp.facts import SELECTORS
from llm4gcl_core.gnp.model import GraphBatch, GraphPrompt, masked_edges
from llm4gcl_core.gnp.variants import VARIANTS
from tests import made_up

UNLINKED = gnp.Question("Why?", ("this", "that", "neither", "both"), 0)


@pytest.fixture(scope="module")
def retriever(tiny_bert):
    return gnp.Retriever(gnp.load_knowledge_graph(made_up.questions()[1]), tiny_bert)


@pytest.fixture(scope="module")
def questions():
    rows = made_up.questions(12)[0].itertuples()
    return [
        UNLINKED,
        *(gnp.Question(r.question, tuple(r.options), r.options.index(r.answer)) for r in rows),
    ]


ENTITIES = st.sampled_from(made_up.WORDS[:8])


@given(st.sets(st.tuples(ENTITIES, st.sampled_from("rs"), ENTITIES), min_size=1))
def test_a_subgraph_is_the_linked_entities_and_their_common_neighbours(facts):
    facts = {(h, r, t) for h, r, t in facts if h != t} | {("cat", "r", "axe"), ("dog", "r", "cow")}
    graph = gnp.load_knowledge_graph(pd.DataFrame(sorted(facts)))
    retriever = gnp.Retriever(graph, vectors=torch.ones(len(graph.entities), 2))
    subgraph = retriever(gnp.Question("cat and dog", ("cow", "none")))[0]
    linked, pairs = {"cat", "dog", "cow"}, {frozenset((h, t)) for h, _, t in facts}
    nodes = linked | {
        e for e in graph.entities if sum(frozenset((e, x)) in pairs for x in linked) > 1
    }
    assert {graph.entities[e] for e in subgraph.entities} == nodes
    assert {graph.named(t) for t in subgraph.triples} == {f for f in facts if {f[0], f[2]} <= nodes}
    assert (graph.triples[subgraph.triples][:, [0, 2]] == subgraph.entities[subgraph.edges].T).all()


@pytest.mark.parametrize("selector", SELECTORS)
def test_facts_include_the_one_that_answers(retriever, selector):
    found = SELECTORS[selector](retriever, gnp.Question("What is a cat?", ("animals", "none")))
    assert ("cat", "is a", "animals") in map(retriever.graph.named, found)


@pytest.mark.parametrize("method", VARIANTS)
def test_scores_do_not_depend_on_the_batch_or_the_call(retriever, questions, tiny_t5, method):
    model = gnp.Answerer(retriever, method, tiny_t5, batch_size=8)
    before = model.scores(questions)
    model.train(questions)
    scores = model.scores(questions)
    untrained = method.startswith(("llm_only", "hard_prompt", "flatten", "kaping"))
    assert scores.equal(before) == untrained
    assert scores.equal(model.scores(questions))
    if method != "gnp_shuffled":
        for row, question in zip(scores, questions[:4], strict=False):
            alone = model.scores([question])[0]
            torch.testing.assert_close(row[: len(alone)], alone, atol=1e-5, rtol=0)
            assert row[len(alone) :].sum() == 0


def test_training_in_bfloat16(retriever, questions, tiny_t5, monkeypatch):
    monkeypatch.setenv("LLM4GCL_PRECISION", "bfloat16")
    model = gnp.Answerer(retriever, "lora_gnp", tiny_t5, soft_tokens=2)
    model.train(questions)
    assert model.scores(questions).isfinite().all()


def test_the_shuffled_control_never_sees_its_own_subgraph(retriever, questions, tiny_t5):
    model = gnp.Answerer(retriever, "gnp_shuffled", tiny_t5)
    for question, graphs in zip(questions, model._subgraphs(questions), strict=True):
        assert not np.array_equal(graphs[0].entities, retriever(question)[0].entities)


def test_the_link_loss_is_distmult_on_edges_that_the_gnn_did_not_see(retriever, questions):
    torch.manual_seed(0)
    batch = GraphBatch.of(retriever, list(map(retriever, questions)))
    model = GraphPrompt(VARIANTS["gnp"], retriever.vectors.shape[1], 1, 16)
    with torch.random.fork_rng():
        hidden = masked_edges(batch.edges, len(batch.vectors), 0.3)
        wrong_tails = torch.randint(len(batch.vectors), (int(hidden.sum()),))
    rest = replace(batch, edges=batch.edges[:, ~hidden], relations=batch.relations[~hidden])
    h = torch.nn.functional.layer_norm(model.encode(rest), (64,))

    def chance(head, tail):
        return ((h[head] * model.relation.weight[0] * h[tail]).sum() / 64**0.5).sigmoid()

    edges = zip(*batch.edges[:, hidden], wrong_tails, strict=True)
    losses = [-(chance(a, b) * (1 - chance(a, wrong))).log() for a, b, wrong in edges]
    torch.testing.assert_close(model.link_loss(batch), torch.stack(losses).mean())


def test_both_directions_of_an_edge_are_masked_together():
    torch.manual_seed(0)
    edges = torch.randint(50, (2, 200))
    forward, backward = masked_edges(torch.cat([edges, edges.flip(0)], dim=1), 50, 0.3).view(2, -1)
    assert forward.equal(backward)
    assert 0.2 < forward.float().mean() < 0.4


@pytest.mark.parametrize("method", ["lora_gnp", "full_fine_tuning"])
def test_save_load_and_answer(retriever, questions, tiny_t5, tmp_path, method):
    model = gnp.Answerer(retriever, method, tiny_t5, epochs=2)
    model.train(questions, questions[:4])
    model.save(tmp_path / "model")
    ours, loaded = (
        m.answer("Are dogs what?", ["fruit", "animals"])
        for m in (model, gnp.Answerer.load(tmp_path / "model"))
    )
    assert loaded.probabilities == pytest.approx(ours.probabilities, abs=1e-6)
    used = [["animals", "dog", "is a", "animals"]] if "gnp" in method else []
    assert loaded.subgraph.to_numpy().tolist() == used
