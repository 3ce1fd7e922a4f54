"""The LLM answers that come with data sets. Each answers a prompt of IDR's kind."""

import json
import zipfile
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pandas as pd

from llm4gcl_core.data.citations import CITESEER_TEXTS, CORA_NODES
from llm4gcl_core.data.downloads import Download, github

TAPE_MODEL = "gpt-3.5-turbo-0301"
CORA_ANSWERS = Download(
    "cora",
    github("CyberAlSec/LLMEGNNRP", "1eaaa0def64fd9a6bcbb37e9e6996c7b75a707c7")
    + "/data/TAPE/gpt_responses.zip",
    "df641440b49c4157aef231894fd245213086b848d8cc659759566f413230c921",
)

GLBENCH = github("NineAbyss/GLBench", "60a313a6dd73191a959034e1b37e1c175e638d38") + "/models/llm"
GLBENCH_CHECKSUMS = {
    "cora": {
        "gpt-4o": "3f3dd5973370c28824a65b2af61ab0e19e69cb3baf2c70f3f84b3ddb9f129d05",
        "gpt-3.5-turbo": "767d3c89e41ef28485d356405350c29cda8e9cf4eb0d1479c221a0e26902bc85",
        "deepseek-chat": "f11e3905902a8ce84f556f9f83316e7db90cb58bed902522c4bf54e312699369",
    },
    "citeseer": {
        "gpt-4o": "31fea2485245881e3d969739c3f99c09a38da327a8a82621e5999900a09b508d",
        "gpt-3.5-turbo": "0181e54cc155680ee5764e4b91a012e157be4ea5b38a6975c534417b4203b574",
        "deepseek-chat": "f8d450c72fb4181a454b8c76b58df9d92e49daea3752bf9d027c3d049e2b3f35",
    },
}


class Reply(NamedTuple):
    text: str
    input_tokens: int = 0  # 0 where they were not recorded
    output_tokens: int = 0


def tape_replies() -> dict[str, Reply]:
    """TAPE's chat completions for its predict-and-explain prompt, for every paper of Cora."""
    replies = {}
    with zipfile.ZipFile(CORA_ANSWERS.fetch()) as archive:
        for row, node in enumerate(_cora_ids()):
            completion = json.loads(archive.read(f"gpt_responses/cora/{row}.json"))
            usage, text = completion["usage"], completion["choices"][0]["message"]["content"]
            replies[node] = Reply(text, usage["prompt_tokens"], usage["completion_tokens"])
    return replies


def glbench_file(dataset: str, model: str) -> Download:
    url = f"{GLBENCH}/{model}_results/{dataset}.txt"
    return Download(dataset, url, GLBENCH_CHECKSUMS[dataset][model], name=f"glbench_{model}.txt")


def glbench_replies(dataset: str, model: str) -> dict[str, Reply]:
    """A line is `index$$true label$$reply$$verdict`. The label and the verdict are never kept."""
    ids = sorted(_cora_ids()) if dataset == "cora" else _citeseer_ids()
    replies = {}
    for line in glbench_file(dataset, model).fetch().read_bytes().decode().strip().split("\n"):
        index, _, rest = line.split("$$", 2)
        replies[ids[int(index)]] = Reply(rest.rpartition("$$")[0].strip())
    return replies


def _cora_ids() -> list[str]:
    return [str(node) for node in pd.read_parquet(CORA_NODES.fetch())["nodeId"]]


def _citeseer_ids() -> list[str]:
    return [line.strip() for line in CITESEER_TEXTS.fetch().read_text("utf-8").split("\n")[::3]]


# By data set, then by model. Each gives the replies by node id.
RECORDINGS: dict[str, dict[str, Callable[[], dict[str, Reply]]]] = {
    dataset: {model: partial(glbench_replies, dataset, model) for model in models}
    for dataset, models in GLBENCH_CHECKSUMS.items()
}
RECORDINGS["cora"][TAPE_MODEL] = tape_replies
