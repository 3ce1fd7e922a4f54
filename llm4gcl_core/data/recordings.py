"""The LLM answers that come with data sets."""

import json
import zipfile
from typing import Any

import pandas as pd

from llm4gcl_core.data.citations import CORA_NODES
from llm4gcl_core.data.downloads import Download, github

CORA_ANSWERS = Download(
    "cora",
    github("CyberAlSec/LLMEGNNRP", "1eaaa0def64fd9a6bcbb37e9e6996c7b75a707c7")
    + "/data/TAPE/gpt_responses.zip",
    "df641440b49c4157aef231894fd245213086b848d8cc659759566f413230c921",
)


def cora_answers() -> dict[tuple[str, str], dict[str, Any]]:
    """TAPE's chat completions for its predict-and-explain prompt, by node and kind of prompt."""
    ids = pd.read_parquet(CORA_NODES.fetch())["nodeId"]
    with zipfile.ZipFile(CORA_ANSWERS.fetch()) as archive:
        replies = [json.loads(archive.read(f"gpt_responses/cora/{i}.json")) for i in ids.index]
    return {(str(node), "idr"): reply for node, reply in zip(ids, replies, strict=True)}


RECORDINGS = {"cora": cora_answers}
