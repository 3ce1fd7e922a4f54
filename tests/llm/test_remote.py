import asyncio
import math
import pickle
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import llm4gcl_core as gcl
from llm4gcl_core.files import answers_dir
from llm4gcl_core.llm import Request, faults
from llm4gcl_core.llm.cost import no_new_spending
from llm4gcl_core.llm.pace import Pace
from llm4gcl_core.llm.pricing import price_at
from tests import made_up
from tests.server import completion, error, plausible, prompt_of

KEY = "sk-test-0123456789abcdef"


def requests(count):
    return [Request(f"question {number}", 100) for number in range(count)]


def flaky(share):
    rng = random.Random(0)
    return lambda body: (
        error(rng.choice([429, 500, 503]), retry_after="0")
        if rng.random() < share
        else plausible(body)
    )


def test_with_a_fifth_failing_all_are_answered_in_order_and_never_again(server):
    rng = random.Random(0)
    server.respond = lambda body: (
        error(500, retry_after="0") if rng.random() < 0.2 else completion(prompt_of(body))
    )
    for _ in range(2):
        answers = gcl.load_llm("m", server.url).ask(requests(100) * 2)
        assert [answer.text for answer in answers] == [r.prompt for r in requests(100)] * 2
        assert len(server.answered) == 100 < len(server.requests)


def test_after_a_kill_only_requests_in_flight_are_repeated(server, tmp_path, command):
    server.respond, server.latency = flaky(0.2), 0.02
    words = ["augment", made_up.folder(tmp_path / "g", size=300), "--text", "idr", "--llm", "m"]
    words += ["--base-url", server.url, "--concurrency", "4", "--out"]
    program = [sys.executable, "-c", "from llm4gcl_core.cli import main; main()"]
    with subprocess.Popen([*program, *words, tmp_path / "first"]) as process:
        while len(server.answered) < 150 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert 150 <= len(server.answered) < 300
    assert not (tmp_path / "first").exists()

    command(*words, tmp_path / "second")
    assert len(set(server.answered)) == 300
    assert len(server.answered) <= 304
    sent = len(server.requests)
    command(*words, tmp_path / "third")
    assert len(server.requests) == sent


def test_two_jobs_at_once_pay_once(server):
    server.latency = 0.01
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: gcl.load_llm("m", server.url).ask(requests(40)), range(2)))
    assert len(server.requests) == 40


def test_inside_a_running_event_loop(server):
    async def cell():
        return gcl.load_llm("m", server.url).ask(requests(3))

    assert [answer.status for answer in asyncio.run(cell())] == ["ok"] * 3


def test_retry_after_is_honoured(server):
    times = []

    def respond(body):
        times.append(time.monotonic())
        return error(429, retry_after="0.7") if len(times) == 1 else plausible(body)

    server.respond = respond
    gcl.load_llm("m", server.url).ask(requests(1))
    assert times[1] - times[0] >= 0.7


def test_a_time_out_is_retried(server, monkeypatch):
    def respond(body):
        server.latency = 2 if len(server.requests) == 1 else 0
        return plausible(body)

    monkeypatch.setattr(faults, "BACK_OFF", lambda state: 0)
    server.respond = respond
    assert gcl.load_llm("m", server.url, timeout=0.5).ask(requests(1))[0].status == "ok"
    assert len(server.requests) > 1


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "key was refused"),
        (error(403, "Key limit exceeded"), "key was refused"),
        (error(404, code="model_not_found"), "model or the address is unknown"),
        (error(429, code="insufficient_quota"), "quota is exhausted"),
    ],
)
def test_hopeless_errors_stop_at_once_and_hide_the_key(server, monkeypatch, reply, message):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.respond = lambda body: reply
    with pytest.raises(gcl.RunError, match=message) as failure:
        gcl.load_llm("m", server.url).ask(requests(50))
    assert len(server.requests) == 1
    assert KEY not in str(failure.value)


def test_the_key_is_sent_and_never_stored(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.respond = lambda body: completion(f"Your key is {KEY}")
    gcl.load_llm("m", server.url).ask(requests(1))
    assert server.keys == {f"Bearer {KEY}"}
    assert not [path for path in answers_dir().iterdir() if KEY.encode() in path.read_bytes()]
    assert gcl.load_llm("m", "https://other.example/v1").connection.api_key() == ""


def test_models_that_reject_parameters(server):
    def respond(body):
        for name in ("max_tokens", "temperature"):
            if name in body:
                return error(400, f"Unsupported parameter: '{name}'")
        return plausible(body)

    server.respond = respond
    assert {answer.status for answer in gcl.load_llm("m", server.url).ask(requests(10))} == {"ok"}
    assert len(server.requests) == 12
    assert server.requests[-1]["max_completion_tokens"] == 100


def test_odd_answers_are_marked_and_only_paid_ones_stored(server):
    replies = [
        completion(None), completion("Half a", "length"), completion(None, refusal="No."),
        error(400, "too long"), (200, {"unexpected": 1}, {}),
    ]  # fmt: skip
    server.respond = lambda body: replies[int(prompt_of(body)[-1])]
    for _ in range(2):
        statuses = [answer.status for answer in gcl.load_llm("m", server.url).ask(requests(5))]
        assert statuses == ["empty", "cut off", "refused", "failed", "failed"]
    assert sorted(Counter(map(prompt_of, server.requests)).values()) == [1, 1, 1, 2, 2]


@pytest.mark.parametrize(
    "broken",
    [completion("Half a", "error"), (200, {"error": {"code": 502, "message": "upstream"}}, {})],
)
def test_an_error_under_http_200_is_retried(server, monkeypatch, broken):
    monkeypatch.setattr(faults, "BACK_OFF", lambda state: 0)
    server.respond = lambda body: broken if len(server.requests) == 1 else completion("whole")
    for _ in range(2):
        assert gcl.load_llm("m", server.url).ask(requests(1))[0].text == "whole"
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("reply", "outcome", "resent"),
    [
        (error(403, "This model requires moderation, and the input was flagged"), "refused", 0),
        (error(400, code="content_filter"), "refused", 0),
        (error(403, "Forbidden"), "failed", 1),
    ],
)
def test_one_moderated_text_stops_neither_the_job_nor_a_rerun(
    server, graph, reply, outcome, resent
):
    server.respond = lambda body: reply if 'w0"' in prompt_of(body) else plausible(body)
    for _ in range(2):
        view = gcl.augment(graph, gcl.load_llm("m", server.url))
        assert view.notes["usage"]["idr"][outcome] == 1
    assert len(server.requests) == 90 + resent


@pytest.mark.parametrize("message", ["Forbidden", "This account was flagged"])
def test_a_barred_account_leaves_no_refusals_behind(server, graph, message):
    server.respond = lambda body: error(403, message)
    with pytest.raises(gcl.RunError, match=message):
        gcl.augment(graph, gcl.load_llm("m", server.url))
    server.respond = plausible
    assert gcl.augment(graph, gcl.load_llm("m", server.url)).notes["usage"]["idr"]["ok"] == 90


def test_a_content_of_several_parts(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "tools?"}]}
    parts = [thinking, {"type": "text", "text": "fr"}, {"type": "text", "text": "uit"}]
    server.respond = lambda body: completion(parts)
    assert gcl.load_llm("m", server.url).ask(requests(1))[0].text == "fruit"


def test_a_server_that_answers_one_at_a_time_gets_a_pace_that_it_can_keep(server):
    """All 48 at once would wait twice the time-out."""

    def respond(body):  # the server holds its lock meanwhile
        time.sleep(0.04)
        return plausible(body)

    server.respond = respond
    assert {a.status for a in gcl.load_llm("m", server.url, timeout=1).ask(requests(49))} == {"ok"}
    assert len(server.requests) == 49


def test_a_server_that_turns_away_all_but_one(server, monkeypatch):
    monkeypatch.setattr(faults, "BACK_OFF", lambda state: 0.01 * state.attempt_number)
    busy_until = [0]

    def respond(body):
        if time.monotonic() < busy_until[0]:
            server.latency = 0
            return error(503, "No slot is free")
        busy_until[0], server.latency = time.monotonic() + 0.02, 0.02
        return plausible(body)

    server.respond = respond
    assert {a.status for a in gcl.load_llm("m", server.url).ask(requests(40))} == {"ok"}


def test_a_server_that_keeps_up_gets_the_full_concurrency():
    pace = Pace(48)
    for _ in range(16):
        pace.answered(seconds=10, flying=pace.window, timeout=120)
    assert pace.window == 48


def test_a_job_estimated_above_the_limit_is_not_sent(server):
    llm = gcl.load_llm("gpt-4o-mini", server.url, max_cost=0.001)
    assert llm.price == pytest.approx((0.15, 0.6))
    with pytest.raises(gcl.RunError, match="max_cost"):
        llm.ask(requests(100))
    assert not server.requests


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens_details": {"reasoning_tokens": 3000}},
        {"total_tokens": 3015},
        {"completion_tokens": 3005, "completion_tokens_details": {"reasoning_tokens": 3000}},
    ],
    ids=["beside", "only in the total", "within"],
)
def test_hidden_thinking_is_billed_and_stops_a_job_that_it_makes_too_dear(server, graph, usage):
    def run(max_cost):
        llm = gcl.load_llm("m", server.url, max_cost, price=(0, 5), max_tokens=256)
        try:
            gcl.augment(graph, llm)
        finally:
            spent.append(llm.spent)

    server.respond, spent = lambda body: completion("fruit", usage=usage), []
    for _ in range(2):
        with pytest.raises(gcl.RunError, match="max_cost"):
            run(max_cost=0.3)
    assert len(server.requests) <= 8
    assert spent == pytest.approx([len(server.requests) * 3005 * 5e-6, 0])
    run(max_cost=5)
    assert sum(spent) == pytest.approx(90 * 3005 * 5e-6)


def test_a_job_that_turns_dear_late_stays_within_the_limit(server):
    server.respond = lambda body: completion("a", tokens=(50 if len(server.requests) > 5 else 1, 9))
    llm = gcl.load_llm("m", server.url, max_cost=1.0, price=(1000, 0))
    with pytest.raises(gcl.RunError, match="max_cost"):
        llm.ask(requests(100))
    assert llm.spent <= 1.0
    assert llm.quote(requests(100)).stored == len(server.requests) > 5


def test_an_answer_lost_at_a_gateway_counts_as_paid_and_no_server_is_fatal(server, monkeypatch):
    monkeypatch.setattr(faults, "BACK_OFF", lambda state: 0)
    server.respond = lambda body: error(504)
    llm = gcl.load_llm("m", server.url, max_cost=0.35, price=(0, 1000))
    with pytest.raises(gcl.RunError, match="Stopped at max_cost"):
        llm.ask(requests(1))
    assert len(server.requests) == 3
    server.__exit__()
    with pytest.raises(gcl.RunError, match="cannot be reached"):
        gcl.load_llm("m", server.url).ask(requests(1))


def test_no_trial_or_worker_gets_a_budget_of_its_own(server):
    outside = gcl.load_llm("m", server.url)
    with no_new_spending("Ask first."):
        inside = gcl.load_llm("m", server.url)
        outside.ask(requests(2))
    assert len(inside.ask(requests(2))) == 2
    with pytest.raises(gcl.RunError, match="Ask first"):
        inside.ask(requests(3))
    assert len(server.requests) == 2
    with pytest.raises(gcl.InputError, match="before the sweep"):
        pickle.dumps(outside)


@pytest.mark.parametrize(
    ("model", "owner", "is_paid"),
    [
        ("deepseek-r1:8b", None, False),
        ("deepseek-r1", "library", False),
        ("deepseek-r1", "vllm", False),
        ("deepseek-r1", "openai", True),
        ("deepseek-r1:671b-cloud", "library", True),
        ("deepseek/deepseek-r1:nitro", None, True),
        ("openai/gpt-5-mini", None, True),
        ("gpt-4o:latest", "library", True),
    ],
)
def test_a_model_on_this_machine_is_free_and_a_proxy_is_not(server, model, owner, is_paid):
    server.models = [{"id": f"{model}:latest", "owned_by": owner}] if owner else []
    assert (gcl.load_llm(model, server.url).quote(requests(1)).max_cost > 0) == is_paid


def test_ollama_on_another_machine_is_free():
    assert price_at("deepseek-r1", "http://gpu.example:11434/v1", owner=None) == (0, 0)


def test_extra_body_is_sent_and_is_part_of_the_key(server, command, tmp_path):
    words = ["augment", made_up.folder(tmp_path / "g"), "--llm", "m", "--base-url", server.url]
    command(*words, "--extra-body", '{"a": 1, "b": {"c": false}}', "--out", tmp_path / "view")
    assert all((body["a"], body["b"]) == (1, {"c": False}) for body in server.requests)
    assert "send: 0" in command(*words, "--extra-body", '{"b": {"c": false}, "a": 1}', "--dry-run")
    assert "send: 90" in command(*words, "--extra-body", '{"a": 2}', "--dry-run")


@pytest.mark.parametrize(
    "options",
    [
        {"timeout": 0}, {"timeout": math.nan}, {"max_cost": math.nan}, {"price": (math.inf, 1)},
        {"price": 1}, {"extra_body": [1]}, {"extra_body": {"n": 5}}, {"extra_body": {"a": {1}}},
        {"base_url": "http://localhost:port/v1"}, {"max_token": 5},
    ],
)  # fmt: skip
def test_settings_that_cannot_be_right(options):
    with pytest.raises(gcl.InputError, match=next(iter(options))):
        gcl.load_llm("m", **options)


def test_an_unknown_price_is_not_taken_for_free():
    with pytest.raises(gcl.RunError, match="price"):
        gcl.load_llm("mystery", "https://other.example/v1").require_affordable(requests(1))
