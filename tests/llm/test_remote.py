import asyncio
import pickle
import random
import sqlite3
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
    assert gcl.load_llm("m", "https://other.example/v1")._api_key() == ""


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


def test_a_job_estimated_above_the_limit_is_not_sent(server):
    llm = gcl.load_llm("gpt-4o-mini", server.url, max_cost=0.001)
    assert llm.price == pytest.approx((0.15, 0.6))
    with pytest.raises(gcl.RunError, match="max_cost"):
        llm.ask(requests(100))
    assert not server.requests


def test_a_job_stops_at_the_limit_and_keeps_its_answers(server):
    server.respond = lambda body: completion("a", tokens=(50, 100))  # more input than estimated
    llm = gcl.load_llm("m", server.url, max_cost=1.0, price=(1000, 0))
    with pytest.raises(gcl.RunError, match="Stopped at max_cost"):
        llm.ask(requests(100))
    assert 0.9 < llm.spent <= 1.0
    assert llm.quote(requests(100)).stored == len(server.requests) == round(llm.spent / 0.05)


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


def test_an_unknown_price_is_not_taken_for_free():
    with pytest.raises(gcl.RunError, match="price"):
        gcl.load_llm("mystery", "https://other.example/v1").require_affordable(requests(1))


def test_a_store_of_format_1_is_read_and_a_newer_one_refused():
    """The key is spelled out: if it changes, users' paid answers are orphaned."""
    answers_dir().mkdir(parents=True)
    with sqlite3.connect(answers_dir() / "answers.sqlite", isolation_level=None) as db:
        db.executescript(
            "CREATE TABLE answers (key, model, text, status, input_tokens, output_tokens, cost);"
            "INSERT INTO answers VALUES ("
            "'ca9ab5bf1d101cc1f4677ad2d0931b9396f56f4643ffed72ece2c38eae31ba4e',"
            "'m', 'kept', 'ok', 1, 1, 0);"
            "PRAGMA user_version = 1"
        )
        llm = gcl.load_llm("m", "http://127.0.0.1:9/v1")
        assert llm.quote(requests(1)).stored == 1
        assert llm.ask(requests(1))[0].text == "kept"
        db.execute("PRAGMA user_version = 2")
        with pytest.raises(gcl.RunError, match="format 2"):
            llm.quote(requests(1))
