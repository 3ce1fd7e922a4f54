"""LLM-as-TextEncoder: from texts to features."""

from llm4gcl_core.encoders.fit import encode_text, fit_text_encoder
from llm4gcl_core.encoders.mixture import mix_features

__all__ = ["encode_text", "fit_text_encoder", "mix_features"]
