"""Getting things in: tables, LLM answers and knowledge-graph subgraphs."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import torch

import llm4gcl_core as gcl
from benchmarks.common import generated, isolated, report, timed
from llm4gcl_core.llm import Request


def _load(folder: str) -> float:
    return timed(lambda: gcl.load_graph(folder))[0]


def loading(nodes: int = 1_000_000, edges: int = 10_000_000) -> None:
    """Load a generated graph from two CSV files and from one, and start the command line."""
    graph, rows = generated(nodes, edges), []
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame({"id": graph.ids, "text": graph.texts, "label": graph.labels})
        table.to_csv(Path(folder, "nodes.csv"), index=False)
        pairs = pd.DataFrame(graph.pairs.T.numpy(), columns=["source", "target"])
        pairs.to_csv(Path(folder, "edges.csv"), index=False)
        lists = graph.pairs[1].split(graph.pairs[0].bincount(minlength=nodes).tolist())
        table["neighbours"] = [str(targets.tolist()) for targets in lists]
        table.to_csv(Path(folder, "lists.csv"), index=False)
        parsing = timed(
            lambda: [
                pd.read_csv(Path(folder, name), dtype=str) for name in ("nodes.csv", "edges.csv")
            ]
        )[0]
        for layout, source in (("two tables", folder), ("lists", f"{folder}/lists.csv")):
            seconds, peak = isolated(_load, source)
            rows.append({"layout": layout, "s": seconds, "GB": peak, "ratio": seconds / parsing})
    print(f"{nodes:,} nodes and {len(pairs):,} edges. Ratio: to pandas only parsing two tables.")
    report(rows)
    program = [Path(sys.executable).with_name("llm4gcl"), "--help"]
    start_up = min(timed(lambda: subprocess.check_output(program))[0] for _ in range(3))
    report([{"--help s": start_up}])


def requests(count: int = 2000) -> None:
    """Throughput against a loopback server with 200 ms of latency, stored answers included."""
    from tests.server import Server

    def rate(count: int, **options: int) -> float:
        llm = gcl.load_llm("m", server.url, **options)
        return (
            count / timed(lambda: llm.ask([Request(f"{count} {n}", 50) for n in range(count)]))[0]
        )

    with Server() as server, tempfile.TemporaryDirectory() as folder:
        os.environ["LLM4GCL_ANSWERS"], server.latency = folder, 0.2
        rate(1)
        serial, ours = rate(20, concurrency=1), rate(count)
    report([{"requests a second": ours, "one at a time": serial, "ratio": ours / serial}])


def _retrieve(questions: str, knowledge_graph: str, vectors: Path) -> dict[str, float]:
    from llm4gcl_core import gnp

    def work() -> list:
        retriever = gnp.Retriever(
            gnp.load_knowledge_graph(knowledge_graph), vectors=torch.load(vectors)
        )
        asked = gnp.load_questions(questions)
        return [graph for q in asked.train + asked.val + asked.test for graph in retriever(q)]

    seconds, graphs = timed(work)
    return {
        "subgraphs": len(graphs),
        "mean nodes": sum(len(g.entities) for g in graphs) / len(graphs),
        "s": seconds,
    }


def retrieval(questions: str = "hpo", knowledge_graph: str = "hpo") -> None:
    """Load, link and retrieve for all questions, once the entity vectors exist."""
    from llm4gcl_core import gnp

    gcl.use_cache()
    with tempfile.TemporaryDirectory() as folder:
        vectors = Path(folder, "vectors.pt")
        torch.save(gnp.Retriever(gnp.load_knowledge_graph(knowledge_graph)).vectors, vectors)
        row, peak = isolated(_retrieve, questions, knowledge_graph, vectors)
    report([{"questions": questions, **row, "GB": peak}])
