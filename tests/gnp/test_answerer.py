from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from llm4gcl_core import InputError, gnp
from llm4gcl_core.gnp.batch import GraphBatch
from llm4gcl_core.gnp.examples import subgraphs
from llm4gcl_core.gnp.facts import SELECTORS
from llm4gcl_core.gnp.model import GraphPrompt, masked_edges
from llm4gcl_core.gnp.variants import VARIANTS, make_variant
from llm4gcl_core.pretrained import load_generator
from tests import made_up

UNLINKED = gnp.Question("Why?", ("this", "that", "neither", "both"), 0)


@pytest.fixture(autouse=True)
def few_graph_steps(monkeypatch, request):
    if "planted" not in request.fixturenames:
        monkeypatch.setattr("llm4gcl_core.gnp.fitting.MIN_GRAPH_STEPS", 3)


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
    if "shuffled" not in method:
        for row, question in zip(scores, questions[:4], strict=False):
            alone = model.scores([question])[0]
            torch.testing.assert_close(row[: len(alone)], alone, atol=1e-5, rtol=0)
            assert row[len(alone) :].sum() == 0


def test_training_in_bfloat16(retriever, questions, tiny_t5, monkeypatch):
    monkeypatch.setenv("LLM4GCL_PRECISION", "bfloat16")
    model = gnp.Answerer(retriever, "lora_gnp", tiny_t5, soft_tokens=2)
    model.train(questions)
    assert model.scores(questions).isfinite().all()


def test_the_shuffled_control_never_sees_its_own_subgraph(retriever, questions):
    borrowed = subgraphs(questions, retriever, make_variant("gnp_shuffled"), seed=0)
    for own, graphs in zip(gnp.joining_paths(retriever, questions), borrowed, strict=True):
        assert not np.array_equal(graphs[0].entities, own[0].entities)


@given(facts=st.sets(st.tuples(ENTITIES, st.sampled_from("rs"), ENTITIES), min_size=1))
def test_evidence_is_every_edge_and_two_step_path_from_the_question_to_the_option(facts, tiny_bert):
    facts = {(h, r, t) for h, r, t in facts if h != t} | {
        ("cat", "r", "dog"),
        ("cow fish", "r", "cow"),
    }
    graph = gnp.load_knowledge_graph(pd.DataFrame(sorted(facts)))
    question = gnp.Question("cat and dog", ("cow fish", "none"))
    ((subgraph, _),) = gnp.joining_paths(gnp.Retriever(graph, tiny_bert), [question])
    asked, offered = {"cat", "dog"}, {"cow fish", "cow", "fish"} & set(graph.entities)

    def near(group):
        return {h if t in group else t for h, _, t in facts if {h, t} & group}

    sides = asked, offered, (near(asked) & near(offered)) - asked - offered
    assert {graph.entities[e] for e in subgraph.entities} == set().union(*sides)
    across = {(h, r, t) for h, r, t in facts if sum(bool({h, t} & side) for side in sides) == 2}
    assert {graph.named(t) for t in subgraph.triples} == across


def test_an_edge_knows_how_many_options_its_kind_reaches(tiny_bert):
    facts = [("cat", "eats", "fish"), ("cat", "eats", "cow"), ("dog", "eats", "cat")]
    facts += [("cat", "likes", "cow"), ("cat", "has", "axe"), ("axe", "cuts", "fish")]
    retriever = gnp.Retriever(gnp.load_knowledge_graph(pd.DataFrame(facts)), tiny_bert)
    (graphs,) = gnp.joining_paths(retriever, [gnp.Question("cat", ("fish", "cow", "dog"))])
    reached = {
        retriever.graph.named(triple): count
        for graph in graphs
        for triple, count in zip(graph.triples, graph.options_reached, strict=True)
    }
    assert [reached[fact] for fact in facts] == [2, 2, 1, 1, 0, 0]


def test_vectors_of_another_model_are_refused(retriever, tiny_bert):
    other = gnp.Retriever(retriever.graph, tiny_bert, retriever.vectors[:, :3])
    with pytest.raises(InputError, match="have 3 numbers"):
        list(gnp.joining_paths(other, [UNLINKED]))


def test_no_setting_undoes_what_defines_a_method():
    settings = {"pooling_layers": 2, "link_weight": 1.0, "projector": True, "graph_epochs": 7}
    settings |= {"subgraphs": "own", "literal": False, "evidence": True, "soft_tokens": 0}
    usual = make_variant("gnp", **settings)
    assert (usual.pooling_layers, usual.graph_epochs) == (2, 7)
    for method in VARIANTS:
        assert (make_variant(method, **settings) == usual) == (method == "gnp")
    assert make_variant("llm_only", soft_tokens=4, tuning="lora") == make_variant("llm_only")


@pytest.fixture(scope="module")
def planted(tiny_bert):
    """Each thing is linked to every option: only a relation and its direction tell the answer."""
    rng, facts, asked = np.random.default_rng(0), [], []
    for number in range(260):
        thing, options = f"thing{number}", rng.permutation(made_up.WORDS)[:3].tolist()
        right, backwards, unrelated = rng.permutation(options)
        facts += [(thing, "likes", right), (backwards, "likes", thing), (thing, "fears", unrelated)]
        asked.append(gnp.Question(f"What does {thing} like?", tuple(options), options.index(right)))
    graph = gnp.load_knowledge_graph(pd.DataFrame(facts))
    return gnp.Retriever(graph, tiny_bert), asked[:160], asked[160:200], asked[200:]


@pytest.mark.parametrize("method", ["gnp", "graph_only", "llm_plus_graph"])
def test_the_graph_beats_its_shuffled_control_on_a_planted_task(
    planted, hub, tiny_t5, method, monkeypatch
):
    def accuracy(method):
        model = gnp.Answerer(retriever, method, llm, width=16)
        model.train(train, validation)
        return model.evaluate(test)

    monkeypatch.delenv("LLM4GCL_PRECISION")
    retriever, train, validation, test = planted
    llm = hub("google/flan-t5-small") if method == "gnp" else tiny_t5
    assert accuracy(method) > 80 > 55 > accuracy(f"{method}_shuffled")


def test_the_names_without_their_edges_cannot_do_the_planted_task(planted, tiny_t5):
    retriever, train, _, test = planted
    model = gnp.Answerer(retriever, "gnp_no_edges", tiny_t5, width=16, scorer="graph")
    model.train(train)
    assert model.evaluate(test) < 55


def test_a_chat_model_reads_as_it_does_alone_and_learns_through_its_prompt(
    retriever, questions, hub
):
    name = hub("HuggingFaceTB/SmolLM2-135M-Instruct")
    model = gnp.Answerer(retriever, "gnp", name, graph_epochs=0, width=16, epochs=4)
    tokenizer, llm = model.network.reader.tokenizer, load_generator(name, torch.float32)
    turn = " Question: Why? Options: A. this B. that C. neither D. both Answer with a letter:"
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": turn}], add_generation_prompt=True, tokenize=False
    )
    logits = llm(**tokenizer(f"{chat}Answer:", return_tensors="pt")).logits[0, -1]
    expected = logits[tokenizer.encode(" A B C D")].softmax(0)
    alone = gnp.Answerer(retriever, "llm_only", name).scores(questions[:3])[0]
    torch.testing.assert_close(alone, expected, atol=1e-3, rtol=0)

    before = model.scores(questions[:3])
    torch.testing.assert_close(before[1, :2], model.scores(questions[1:2])[0], atol=1e-4, rtol=0)
    model.train(questions[:3])
    answers = [question.answer for question in questions[:3]]
    assert model.scores(questions[:3])[range(3), answers].prod() > before[range(3), answers].prod()


def test_the_link_loss_is_distmult_on_edges_that_the_gnn_did_not_see(retriever, questions):
    torch.manual_seed(0)
    batch = GraphBatch.of(retriever, list(map(retriever, questions)))
    model = GraphPrompt(make_variant("gnp"), retriever.vectors.shape[1], 1, 16)
    with torch.random.fork_rng():
        hidden = masked_edges(batch.edges, len(batch.vectors), 0.3)
        wrong_tails = torch.randint(len(batch.vectors), (int(hidden.sum()),))
    rest = batch.keeping(~hidden)
    assert rest.edges.equal(batch.edges[:, ~hidden])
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


@pytest.mark.parametrize("method", ["lora_gnp", "llm_plus_graph", "full_fine_tuning"])
def test_save_load_and_answer(retriever, questions, tiny_t5, tmp_path, method):
    model = gnp.Answerer(retriever, method, tiny_t5, epochs=2)
    model.train(questions, questions[:4])
    model.save(tmp_path / "model")
    ours, loaded = (
        m.answer("Are dogs what?", ["fruit", "animals"])
        for m in (model, gnp.Answerer.load(tmp_path / "model"))
    )
    assert loaded.probabilities == pytest.approx(ours.probabilities, abs=1e-6)
    used = [["animals", "dog", "is a", "animals"]] if method != "full_fine_tuning" else []
    assert loaded.subgraph.to_numpy().tolist() == used


def test_a_model_of_format_1_gives_the_answers_that_it_gave(hub, tmp_path):
    """Commit 7705550 saved this folder (less its unused projector), and gave this reply."""
    hub("google/flan-t5-small")
    model = gnp.Answerer.load(Path(__file__).with_name("format_1"))
    reply = model.answer(
        "What is a cat </s> or <extra_id_1> <unk> dog?", ["tools", "animals", "fruit"]
    )
    assert reply.probabilities == pytest.approx([0.034297, 0.930991, 0.034712], abs=1e-4)
    assert model.variant.pooling_layers == 1  # although it was saved as "gnp_no_pooling"
