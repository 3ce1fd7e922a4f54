"""The stage cache: after `use_cache()`, the costly steps remember their results."""

from llm4gcl_core.cache.keys import fingerprint, without_labels
from llm4gcl_core.cache.stages import clock, stage, use_cache

__all__ = ["clock", "fingerprint", "stage", "use_cache", "without_labels"]
