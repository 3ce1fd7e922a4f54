import json

import torch

from llm4gcl_core import gnp
from llm4gcl_core.encoders.transformer import TransformerEncoder
from tests import made_up


def test_a_model_that_was_saved_without_its_encoders_prompt_stays_without(tiny_t5, tmp_path):
    encoder = made_up.model(tmp_path / "e5-small-v2", "bert")
    retriever = gnp.Retriever(gnp.load_knowledge_graph(made_up.questions()[1]), encoder)
    gnp.Answerer(retriever, "llm_only", tiny_t5).save(tmp_path / "saved")
    assert gnp.Answerer.load(tmp_path / "saved").retriever.encoder.prompt == "query: "

    path = tmp_path / "saved" / "gnp.json"
    about = json.loads(path.read_text())
    del about["prompted"]
    about["format"] = 1
    path.write_text(json.dumps(about))
    loaded = gnp.Answerer.load(tmp_path / "saved").retriever.encoder
    assert torch.equal(loaded(["cat"]), TransformerEncoder(encoder, prompt="")(["cat"]))
