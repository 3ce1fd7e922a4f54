"""Models that think before they answer."""

import json
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import llm4gcl_core as gcl
from llm4gcl_core.augmentation import Augmentation
from llm4gcl_core.llm import Request
from llm4gcl_core.llm.thinking import after_thinking
from tests import made_up
from tests.families import tiny_model
from tests.server import completion, error, plausible, prompt_of

MONOLOGUE = "The text names a saw. Is it tools? No, there is more to it. "


def thinker(style, tokens=1500, context=None):
    """A server's model that needs `tokens` to think."""

    def respond(body):
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        if style == "openai" and "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'")
        if context and limit + len(prompt_of(body)) // 4 > context:
            return error(400, f"This model's maximum context length is {context} tokens.")
        done = limit > tokens
        answer, used = ("fruit", tokens + 1) if done else ("", limit)
        ending = {"finish": "stop" if done else "length", "tokens": (60, used)}
        if style == "openai":
            details = {"completion_tokens_details": {"reasoning_tokens": min(limit, tokens)}}
            return completion(answer, usage=details, **ending)
        if style == "apart":
            return completion(answer, reasoning=MONOLOGUE, **ending)
        opening = "<think>" if style == "marked" else ""
        return completion(opening + MONOLOGUE + (f"</think>{answer}" if done else ""), **ending)

    return respond


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Is it Theory? No.</think>Rule Learning", "Rule Learning"),
        ("<think>a</think>\n<think>b</think>\n\nc", "c"),
        ("<thought>a</thought>b", "b"),
        ("[THINK]a[/THINK]b", "b"),
        (
            "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b",
            "b",
        ),
        ("analysisWe need a class.assistantfinalb", "b"),
        (" <think>Theory, or", ""),
        ("Theory, I think.", None),
    ],
)
def test_what_follows_the_thinking(text, answer):
    assert after_thinking(text) == answer


@given(st.lists(st.sampled_from(["</think>", "[/THINK]", "<think>", "a", " "])).map("".join))
def test_a_mark_in_a_nodes_text_is_text(text):
    answer = f'Theory: "{text}".'
    assert after_thinking(answer, prompt=text) is None
    assert (
        after_thinking(f"It says {text}.\n</think>\n{answer}", prompt=f"{text}</think>") == answer
    )


@pytest.mark.parametrize(
    ("model", "respond", "wasted"),
    [
        ("gpt-5-mini", thinker("openai"), 0),
        ("m", thinker("openai"), 1),
        ("qwen3:8b", thinker("apart"), 1),
        ("m", thinker("marked"), 1),
        ("m", thinker("opened by the template"), 1),
        ("m", thinker("opened by the template", context=2048), 1),
    ],
)
def test_a_thinking_model_needs_no_option(server, graph, model, respond, wasted):
    server.respond = respond
    for _ in range(2):
        llm = gcl.load_llm(model, server.url)
        assert set(gcl.augment(graph, llm).texts) == {"fruit"}
        assert len(server.answered) == 90 + wasted


def test_the_quote_for_a_reasoning_model_allows_for_thinking(server):
    asked = [Request("a", 256)]
    plain, thinking = (gcl.load_llm(m, server.url).quote(asked) for m in ("gpt-4o", "gpt-5-mini"))
    assert (plain.max_output_tokens, thinking.max_output_tokens) == (256, 768)


@pytest.mark.parametrize(
    ("text", "finish", "max_tokens"),
    [
        ("The text names a saw. It also names a plum. " * 5, "length", None),
        (MONOLOGUE * 5, "length", 100),
        ("Okay, so I need to pick a category. " + MONOLOGUE, "length", 100),
        ("<think>tools, or", "length", 100),
        ("Based on the", "length", None),
        ("Based on the", "length", 3),
        ("Based on the", "stop", None),
    ],
)
def test_thinking_and_fragments_stop_the_job_at_the_pilot(server, text, finish, max_tokens):
    server.respond = lambda body: completion(text, finish)
    for _ in range(2):
        llm = gcl.load_llm("m", server.url, max_tokens=max_tokens)
        with pytest.raises(gcl.RunError, match="64 of 64"):
            gcl.augment(made_up.graph(300), llm)
        assert len(server.requests) <= 65


def test_thinking_that_never_ends_leaves_its_node_alone(server, graph):
    endless, usual = thinker("template", tokens=10**6), thinker("template")
    server.respond = lambda body: (endless if 'w7"' in prompt_of(body) else usual)(body)
    view = gcl.augment(graph, gcl.load_llm("m", server.url))
    assert (view.texts[7], view.notes["usage"]["idr"]["thinking"]) == (graph.texts[7], 1)


def test_a_wordy_model_that_does_not_think_is_asked_once(server, graph):
    wordy = completion("Fruit. It names a plum, and", "length")
    server.respond = lambda body: wordy if '7"' in prompt_of(body) else plausible(body)
    assert gcl.augment(graph, gcl.load_llm("m", server.url)).notes["usage"]["idr"]["cut_off"] == 9
    assert [body["max_tokens"] for body in server.requests] == [256] * 90


@pytest.mark.parametrize("max_tokens", [3800, 20_000])
def test_a_longer_answer_does_not_shrink_the_prompt(server, graph, max_tokens):
    long = replace(graph, texts=["plum " * 5000, *graph.texts[1:]])
    usual, roomy = (
        Augmentation(long, gcl.load_llm("m", server.url, max_tokens=limit)).requests[0].prompt
        for limit in (None, max_tokens)
    )
    assert roomy == usual


TURN = "{{ messages[0].content }} A "


@pytest.mark.parametrize(
    "template",
    [
        TURN + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}",
        TURN + "<think>\n",
    ],
    ids=["with a switch", "always thinking"],
)
def test_a_local_model_is_scored_on_its_answer(tmp_path, template):
    llm = gcl.load_llm(f"local:{tiny_model(tmp_path / 'm', 'qwen3', template)}")
    shares = json.loads(llm.ask([Request("cat", choices=("yes", "no"))])[0].text)
    tokens = llm.tokenizer("cat A <think></think>", return_tensors="pt").input_ids
    with torch.no_grad():
        logits = llm.model(tokens).logits[0, -1, llm.tokenizer.encode("yes no")]
    assert shares == pytest.approx(logits.softmax(0).tolist(), abs=1e-5)
