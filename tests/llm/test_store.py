"""No paid answer is lost, or paid for again."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, nullcontext
from dataclasses import replace

import numpy as np
import pytest

import llm4gcl_core as gcl
from llm4gcl_core.augmentation import Augmentation, structure
from llm4gcl_core.encoders import shallow
from llm4gcl_core.files import answers_dir
from llm4gcl_core.llm import Answer, Request
from llm4gcl_core.llm.store import Store, digest
from tests.server import completion

ASKED = [Request(f"question {number}", 100) for number in range(100)]


def stored_by_release_0_1(server, requests, answers, max_tokens=None):
    keys = (
        digest(
            server.url, "m", r.prompt, {"temperature": 0, "max_tokens": max_tokens or r.max_tokens}
        )
        for r in requests
    )
    with Store() as store:
        store.put("m", dict(zip(keys, answers, strict=False)))


def test_a_store_of_format_1_is_read_and_a_newer_one_refused():
    """The key is spelled out: if it changes, users' paid answers are orphaned."""
    answers_dir().mkdir(parents=True)
    with closing(sqlite3.connect(answers_dir() / "answers.sqlite", isolation_level=None)) as db:
        db.executescript(
            "CREATE TABLE answers (key, model, text, status, input_tokens, output_tokens, cost);"
            "INSERT INTO answers VALUES ("
            "'ca9ab5bf1d101cc1f4677ad2d0931b9396f56f4643ffed72ece2c38eae31ba4e',"
            "'m', 'kept', 'ok', 1, 1, 0);"
            "PRAGMA user_version = 1"
        )
        llm = gcl.load_llm("m", "http://127.0.0.1:9/v1")
        assert llm.quote(ASKED[:1]).stored == 1
        assert llm.ask(ASKED[:1])[0].text == "kept"
        db.execute("PRAGMA user_version = 2")
        with pytest.raises(gcl.RunError, match="format 2"):
            llm.quote(ASKED[:1])


def test_a_stored_job_with_a_few_odd_answers_sends_nothing(server, graph):
    job = Augmentation(graph, gcl.load_llm("m", server.url))
    odd = [
        Answer("", "empty"),
        Answer("Fruit. It names a plum, and", "cut off"),
        Answer(str([{"type": "text", "text": "fruit"}])),
    ]
    stored_by_release_0_1(server, job.requests, odd + [Answer("tools")] * 87)
    assert job.run().texts[:4] == [graph.texts[0], odd[1].text, "fruit", "tools"]
    assert not server.requests


@pytest.mark.parametrize("text", ["Fruit. It names a plum, and", "A plum. So is it fruit? It may"])
def test_stored_answers_that_are_all_cut_off_are_used_unless_they_deliberate(server, graph, text):
    job = Augmentation(graph, gcl.load_llm("m", server.url))
    stored_by_release_0_1(server, job.requests, [Answer(text, "cut off")] * 90)
    with pytest.raises(gcl.RunError, match="64 thinking") if "?" in text else nullcontext():
        assert job.run().texts[0] == text
    assert not server.requests


def test_empty_answers_that_fail_a_job_are_asked_once_more_with_room(server, graph):
    job = Augmentation(graph, gcl.load_llm("m", server.url))
    starved = [Answer("", "empty"), Answer("<think>tools, or", "cut off")] * 32
    stored_by_release_0_1(server, job.requests, starved)
    assert "64 stored answers are empty" in job.llm.quote(job.requests).notes[0]
    server.respond = lambda body: completion("fruit" if body["max_tokens"] > 1000 else "")
    for _ in range(2):
        assert set(gcl.augment(graph, gcl.load_llm("m", server.url)).texts) == {"fruit"}
    assert len(server.requests) == 90


def test_answers_to_prompts_that_max_tokens_once_cut_are_found(server, graph):
    long = replace(graph, texts=[f"{text} " * 200 for text in graph.texts])
    cramped = gcl.load_llm("m", server.url)
    cramped.room = lambda max_tokens: 4096 - 3000 - 48
    cut = Augmentation(long, cramped).requests
    stored_by_release_0_1(server, cut, [Answer("kept")] * 90, max_tokens=3000)
    job = Augmentation(long, gcl.load_llm("m", server.url, max_tokens=3000))
    assert len(job.requests[0].prompt) > len(cut[0].prompt)
    assert (set(job.run().texts), server.requests) == ({"kept"}, [])


def test_answers_about_the_candidates_of_scikit_learns_words_are_found(server, graph, monkeypatch):
    rng = np.random.default_rng(0)
    wordy = replace(
        graph, texts=[" ".join(f"w{n}" for n in rng.integers(400, size=9)) for _ in range(90)]
    )
    monkeypatch.setattr(shallow, "MAX_FEATURES", 150)

    def job():
        return Augmentation(wordy, gcl.load_llm("m", server.url), structure=True, candidates=3)

    today = job().requests
    with monkeypatch.context() as patch:
        x = shallow.TfidfEncoder(wordy.texts, stable=False)(wordy.texts)
        patch.setattr(structure, "encode_text", lambda *_: x)
        former = job()
    assert former.requests != today
    edited, sent = former.run(), len(server.requests)
    assert job().run().pairs.equal(edited.pairs)
    assert len(server.requests) == sent


def test_answers_in_the_cache_folder_are_found_after_a_move(server, monkeypatch, tmp_path):
    gcl.load_llm("m", server.url).ask(ASKED[:5])
    shared = answers_dir() / "answers.sqlite"
    before = shared.read_bytes()
    monkeypatch.setenv("LLM4GCL_ANSWERS", str(tmp_path / "local"))
    gcl.load_llm("m", server.url).ask(ASKED[:8])
    assert (len(server.requests), shared.read_bytes()) == (8, before)


def test_a_store_that_fills_up_loses_no_answer(server, monkeypatch, tmp_path):
    def connect_to_small_disk(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA max_page_count = 8")
        return db

    connect = sqlite3.connect
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    server.respond, server.latency = lambda body: completion("plum " * 200), 0.02
    with monkeypatch.context() as patch, pytest.raises(gcl.RunError, match=r"full.*next run"):
        patch.setattr(sqlite3, "connect", connect_to_small_disk)
        gcl.load_llm("m", server.url).ask(ASKED)
    assert 0 < len(server.requests) < 100
    gcl.load_llm("m", server.url).ask(ASKED)
    assert len(server.requests) == 100
    assert not list(tmp_path.rglob("llm4gcl-unsaved-*"))


def test_nothing_is_paid_for_on_a_disk_that_is_nearly_full(server, monkeypatch):
    gcl.load_llm("m", server.url).ask(ASKED[:2])
    nearly_full = shutil.disk_usage(answers_dir())._replace(free=10_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: nearly_full)
    assert len(gcl.load_llm("m", server.url).ask(ASKED[:2])) == 2
    with pytest.raises(gcl.RunError, match="nearly full"):
        gcl.load_llm("m", server.url).ask(ASKED)
    assert len(server.requests) == 2


@pytest.mark.parametrize("damage", ["in the middle", "cut short"])
def test_a_damaged_store_is_left_alone_until_it_is_repaired(server, command, damage):
    server.respond = lambda body: completion("plum " * 200)
    llm = gcl.load_llm("m", server.url)
    llm.ask(ASKED)
    path = answers_dir() / "answers.sqlite"
    damaged = bytearray(path.read_bytes())
    if damage == "cut short":
        del damaged[-8192:]
    else:
        damaged[15 * 4096 : 17 * 4096] = b"\xff" * 8192
    path.write_bytes(damaged)
    with pytest.raises(gcl.RunError, match="repair-answers"):
        llm.ask(ASKED)
    assert len(server.requests) == 100
    command("repair-answers", path)
    assert path.with_name("damaged-1.sqlite").read_bytes() == damaged
    assert 94 <= llm.quote(ASKED).stored < 100  # a page holds three
