"""`Embedder` and `embed`: the recommended embedding. No labels, no LLM and no settings."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from llm4gcl_core import provenance
from llm4gcl_core.data import TextGraph
from llm4gcl_core.data.from_tables import graph_from_tables, read_pairs
from llm4gcl_core.data.options import ReadOptions
from llm4gcl_core.data.reading import Source
from llm4gcl_core.encoders.fit import Frozen, require_text, text_features
from llm4gcl_core.encoders.languages import check_readable, choose_model
from llm4gcl_core.encoders.transformer import TransformerEncoder
from llm4gcl_core.errors import InputError, require_counts
from llm4gcl_core.maths.pairs import in_parts
from llm4gcl_core.pretrained import revision
from llm4gcl_core.recipes.links import Links
from llm4gcl_core.recipes.model_folder import Fitted, read_model, write_model
from llm4gcl_core.recipes.sentences import Budget, sentences
from llm4gcl_core.recipes.space import fit_space, require_feasible

READ_TOKENS = 80  # the text encoder takes most of the time, and the topics cover the rest of a text
READ_TEXTS = 4000


def embed(
    graph: TextGraph,
    model: str | Path | None = None,
    max_tokens: int = READ_TOKENS,
    max_texts: int | None = READ_TEXTS,
) -> Tensor:
    """A float32 vector for each node: the `vectors` of a fitted `Embedder`."""
    return Embedder(model, max_tokens, max_texts).fit(graph).vectors


class Embedder:
    """A graph's embedding as a model to keep: it places new nodes, searches and predicts links.

    Args:
        model: the text encoder, as a Hugging Face name or a folder. By default, one that can
            read the texts.
        max_tokens: how much of each text the text encoder reads. TF-IDF reads all of it.
        max_texts: how many long texts it reads, or None for all. Where there are more, their
            vectors are predicted from their words. Short texts are always read.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        max_tokens: int = READ_TOKENS,
        max_texts: int | None = READ_TEXTS,
    ) -> None:
        require_counts(max_tokens=max_tokens, max_texts=max_texts)
        self.model, self.max_tokens, self.max_texts = model, max_tokens, max_texts
        self._links: Links | None = None

    def fit(self, graph: TextGraph) -> "Embedder":
        """Embed the graph. Its labels are not read."""
        require_text(graph)
        name = choose_model(graph.texts, self.model)
        name = str(Path(name).resolve()) if Path(name).is_dir() else name
        text_model = Frozen(name, revision(name), max_tokens=self.max_tokens)
        provenance.note("embed", **vars(text_model), max_texts=self.max_texts)
        require_feasible(graph, width=text_features(text_model, [""]).shape[1])
        space = fit_space(graph, Budget(text_model, self.max_texts))
        return self._holding(Fitted(text_model, space))

    @property
    def vectors(self) -> Tensor:
        """Rows of length 1, in the order of `ids`. A node with no text and no edge has zeros."""
        return self._fitted.space.vectors

    @property
    def ids(self) -> list[str]:
        return self._fitted.space.graph.ids

    @property
    def text_model(self) -> str:
        """The one that was named or chosen."""
        return self._fitted.text_model.model

    def save(self, folder: str | Path) -> None:
        """Write a new folder, with the graph's texts and edges in it."""
        fitted = self._fitted
        # Pinned too, since a later release may know another prompt for this model.
        text_model = replace(fitted.text_model, prompt=self._encoder.prompt)
        write_model(replace(fitted, text_model=text_model), Path(folder))

    @staticmethod
    def load(folder: str | Path, model: str | Path | None = None, lazy: bool = False) -> "Embedder":
        """Open a saved folder.

        Args:
            model: where the text model's folder is now, if it has moved.
            lazy: load the text model only when a text has to be read.
        """
        fitted = read_model(Path(folder).expanduser())
        if model is not None:
            fitted.text_model = replace(fitted.text_model, model=str(model))
        embedder = Embedder(fitted.text_model.model, fitted.text_model.max_tokens)._holding(fitted)
        if not lazy:
            embedder._features([""])  # the first call is the slow one
        return embedder

    def transform(self, nodes: Source, edges: Source | None = None, **read_options: Any) -> Tensor:
        """A row for each new node, in the stored space. The model does not change.

        Args:
            nodes, edges, read_options: as for `load_graph`. An edge may end at a stored node or
                at a new one.
        """
        return self.transform_with_ids(nodes, edges, **read_options)[1]

    def transform_with_ids(
        self, nodes: Source, edges: Source | None = None, **read_options: Any
    ) -> tuple[list[str], Tensor]:
        """As `transform`, with the new nodes' ids as they were read."""
        space = self._fitted.space
        options = ReadOptions(**{"exact_labels": True, **read_options})  # labels are not used
        joined = graph_from_tables(nodes, edges, options, known_ids=self.ids)
        count = joined.num_nodes - len(self.ids)
        ids, texts = joined.ids[:count], joined.texts[:count]
        if stored := [node for node in ids if node in self._rows]:
            raise InputError(
                f"The model already has a node {stored[0]!r} ({len(stored):,} of the new ids are "
                "stored ones). Give new nodes ids of their own, or fit again."
            )
        check_readable(self._encoder, texts, refuse=False)
        links = joined.adjacency()[:count]
        return ids, space.mixture.place(self._features(texts), links, space.own, space.vectors)

    def similar(self, node: Any, k: int = 10) -> pd.DataFrame:
        """The `k` nodes whose vectors are closest to this id's: `id`, `text`, `score` (cosine)."""
        if str(node) not in self._rows:
            raise InputError(f"No node has the id {str(node)!r}. To search by text, use search.")
        row = self._rows[str(node)]
        scores = self.vectors @ self.vectors[row]
        scores[row] = -torch.inf
        return self._best(scores, k)

    def search(self, text: str, k: int = 10) -> pd.DataFrame:
        """The `k` nodes whose texts best match this one, by meaning and by words. See `similar`."""
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"Search for one string that is not empty, not {text!r}.")
        check_readable(self._encoder, [text], refuse=True)
        return self._best(self._fitted.space.own @ self._features([text], query=True)[0], k)

    @property
    def links(self) -> Links:
        """The link predictor. It learns on first use, by embedding the graph once more."""
        fitted = self._fitted
        if self._links is None:
            self._links = Links(fitted.space, fitted.link_model)
            fitted.link_model = self._links.learnt
        return self._links

    def link_report(self) -> pd.DataFrame:
        """How the predictor and two heuristics ranked edges that were hidden from them."""
        return pd.DataFrame.from_dict(self.links.learnt["held_out"], orient="index")

    def link_scores(self, pairs: Source, **read_options: Any) -> pd.Series:
        """From 0 to 1 for each row of a table with `source` and `target`: how like an edge it is.

        At 0.5 a pair is as typical of the edges as of random pairs. `attrs["held_out"]` has the
        figures of `link_report`.
        """
        ends = torch.tensor(read_pairs(pairs, self.ids, ReadOptions(**read_options))).long()
        index = pairs.index if isinstance(pairs, pd.DataFrame) else None
        scores = pd.Series(_chances(in_parts(self.links, ends)), index, name="score")
        scores.attrs["held_out"] = self.links.learnt["held_out"]
        return scores

    def suggest_links(self, k: int = 10) -> pd.DataFrame:
        """Each node's `k` likeliest new links: `source`, `target`, `score`. See `link_scores`."""
        require_counts(k=k)
        pairs, odds = self.links.best(k)
        source, target = np.array(self.ids, dtype=object)[pairs.numpy()]
        table = pd.DataFrame({"source": source, "target": target, "score": _chances(odds)})
        table.attrs["held_out"] = self.links.learnt["held_out"]
        return table

    def _holding(self, fitted: Fitted) -> "Embedder":
        vars(self).pop("_encoder", None)  # of an earlier fit
        self._state = fitted
        self._links = None
        self._rows = {node: row for row, node in enumerate(self.ids)}
        return self

    @property
    def _fitted(self) -> Fitted:
        if not hasattr(self, "_state"):
            raise InputError("This Embedder is not fitted. Call fit(graph), or Embedder.load.")
        return self._state

    @cached_property
    def _encoder(self) -> TransformerEncoder:
        text_model = self._fitted.text_model
        if Path(text_model.model).is_dir() and revision(text_model.model) != text_model.revision:
            raise InputError(
                f"The files in {text_model.model} are not those that this Embedder was fitted "
                "with, so new texts would not match its vectors. Restore them, or fit again."
            )
        return text_model.build()

    def _features(self, texts: list[str], query: bool = False) -> Tensor:
        features = self._fitted.space.features
        encode, tfidf = partial(self._encoder, query=query), features.words.tfidf(texts)
        return features(texts, sentences(encode, texts, tfidf, features.stand_in), tfidf)

    def _best(self, scores: Tensor, k: int) -> pd.DataFrame:
        require_counts(k=k)
        best, graph = scores.topk(min(k, len(scores))), self._fitted.space.graph
        found = best.values.isfinite()
        rows = best.indices[found].tolist()
        return pd.DataFrame(
            {
                "id": [graph.ids[row] for row in rows],
                "text": [graph.texts[row] for row in rows],
                "score": best.values[found].numpy(),
            }
        )


def _chances(log_odds: Tensor) -> np.ndarray:
    return log_odds.double().sigmoid().numpy()  # in float32, the best would all be 1
