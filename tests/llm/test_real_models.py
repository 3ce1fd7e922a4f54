import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import torch

import llm4gcl_core as gcl
from llm4gcl_core.augmentation.classes import read_classes
from llm4gcl_core.llm import Request

FLAN, CHAT = "google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = "What is the capital of France?"


@pytest.mark.parametrize("name", [FLAN, CHAT])
def test_local_answers_do_not_depend_on_the_batch(hub, name, monkeypatch, tmp_path):
    llm = gcl.load_llm(f"local:{hub(name)}", max_tokens=6)
    prompts = ["Is a dog an animal?", "Answer this question, if you would be so kind: what is ice?"]
    asked = [Request(p, choices=c) for c in ((), ("yes", "no", "no way")) for p in prompts]
    together = llm.ask(asked)
    monkeypatch.setenv("LLM4GCL_CACHE", str(tmp_path / "other"))
    alone = [llm.ask([request])[0] for request in asked]
    assert together[0].text
    assert together[:2] == alone[:2]
    for one, other in zip(together[2:], alone[2:], strict=True):
        assert json.loads(one.text) == pytest.approx(json.loads(other.text), abs=1e-4)


def test_choices_are_scored_by_the_models_own_likelihood(hub):
    llm = gcl.load_llm(f"local:{hub(FLAN)}")
    prompt, choices = "Is this review positive or negative? I loved it.", ("positive", "negative")
    shares = json.loads(llm.ask([Request(prompt, choices=choices)])[0].text)
    inputs = llm.tokenizer(prompt, return_tensors="pt")
    losses = [
        llm.model(**inputs, labels=torch.tensor([llm.tokenizer.encode(c)[:1]])).loss
        for c in choices
    ]
    assert shares == pytest.approx((-torch.stack(losses)).softmax(0).tolist(), abs=1e-4)
    assert shares[0] > 0.8


def test_the_openai_path_against_a_real_server(hub, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        hub(CHAT),
        "--host",
        "127.0.0.1",
    ]
    log = tmp_path / "server.log"
    with (
        log.open("w") as file,
        subprocess.Popen(
            [*serve, "--port", str(port), "--dtype", "float32"], stdout=file, stderr=file
        ) as process,
    ):
        try:
            for _ in range(600):
                assert process.poll() is None, log.read_text()
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            llm = gcl.load_llm(CHAT, f"http://127.0.0.1:{port}/v1")
            whole, short = llm.ask([Request(CAPITAL, 20), Request(CAPITAL, 2)])
        finally:
            process.kill()
    assert "Paris" in whole.text
    assert whole.input_tokens > 7
    assert (short.status, llm.spent) == ("cut off", 0)


def test_coras_recorded_answers(downloaded):
    graph, llm = gcl.load_graph(downloaded("cora")), gcl.load_llm("recorded")
    view = gcl.augment(graph, llm, text="idr")
    right = [
        read_classes(text, graph.class_names)[:1] == [label]
        for text, label in zip(view.texts, graph.labels.tolist(), strict=True)
    ]
    assert 100 * sum(right) / len(right) == pytest.approx(67.8, abs=0.5)
    assert "gpt-3.5-turbo-0301" in view.notes["llm"]
    usage = view.notes["usage"]["idr"]
    listed = (1.5 * usage["input_tokens"] + 2 * usage["output_tokens"]) / 1e6
    assert usage["cost"] == pytest.approx(listed)
    assert (usage["input_tokens"] > 100 * 2708, llm.spent) == (True, 0)
    with pytest.raises(gcl.InputError, match="No 'sas' answer was recorded"):
        gcl.augment(graph, llm, text="sas")
