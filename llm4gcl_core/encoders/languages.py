"""Choose a text model that can read the texts."""

import heapq
import re
import sys
import unicodedata
import warnings
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby
from pathlib import Path

from llm4gcl_core.encoders.transformer import DEFAULT_MODEL
from llm4gcl_core.errors import InputError
from llm4gcl_core.pretrained import loading

MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLE, SAMPLE_LENGTH = 300, 200  # texts, and characters of each
SOME, MANY, MOST = 0.1, 1 / 3, 0.5  # shares of the texts
SYLLABIC = {"CJK", "HANGUL", "HIRAGANA", "KATAKANA"}  # here a token for each letter is normal


def choose_model(texts: Sequence[str], model: str | Path | None = None) -> str:
    """The model that was named, if it can read the texts. For None, one that can.

    That is the English default, unless a tenth of the texts are in another script or a third in
    another language. Choosing the multilingual model is announced on standard error.

    Raises:
        InputError: the model cannot read most of the texts.
    """
    sample = _sample(texts)
    scripts = {_script(letter) for text in sample for letter in text} - {"", "LATIN"}
    other_scripts = _share_in(scripts, sample) >= SOME
    if model is None and (other_scripts or _share_not_english(sample) >= MANY):
        model = MULTILINGUAL_MODEL
        print(f"Many texts are not in English, so the text model is {model}.", file=sys.stderr)
    name = str(model or DEFAULT_MODEL)
    if other_scripts:
        _require_readable(name, sample)
    return name


def _sample(texts: Sequence[str]) -> list[str]:
    """The same sample, whatever the order of the texts."""
    starts = [text[:SAMPLE_LENGTH] for text in texts if text.strip()]
    drawn = heapq.nsmallest(SAMPLE, set(starts), lambda text: (zlib.crc32(ascii(text).encode()), text))
    return [unicodedata.normalize("NFKC", text) for text in drawn]


def _script(character: str) -> str:
    """Such as LATIN, CYRILLIC or CJK; empty for what is neither a letter nor a vowel mark."""
    in_words = unicodedata.category(character)[0] in "LM"
    return re.split("[ -]", unicodedata.name(character, ""))[0] if in_words else ""


def _share_in(scripts: Collection[str], sample: list[str]) -> float:
    """The share of the texts that have over a quarter of their letters in these scripts."""
    texts = [[_script(letter) in scripts for letter in text if letter.isalpha()] for text in sample]
    return sum(4 * sum(letters) > len(letters) for letters in texts) / max(len(sample), 1)


def _share_not_english(sample: list[str]) -> float:
    """Texts of under four words are too short to tell, and count as English."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    texts = [[word for word in text.lower().split() if word.isalpha()] for text in sample]
    guesses = [identifier.classify(" ".join(words)) for words in texts if len(words) >= 4]
    foreign = sum(language != "en" and chance > 0.5 for language, chance in guesses)
    return foreign / max(len(sample), 1)


def _require_readable(model: str, sample: list[str]) -> None:
    unread = _unread_scripts(model, sample)
    share = _share_in(unread, sample)
    advice = "Name a model for them" if model == MULTILINGUAL_MODEL else "Leave the model unnamed"
    problem = (
        f"{model} cannot read about {share:.0%} of the texts (scripts: "
        f"{', '.join(sorted(unread))}). {advice}, or use TF-IDF: features='shallow'."
    )
    if share > MOST:
        raise InputError(problem)
    if share >= SOME:
        warnings.warn(problem, stacklevel=3)


def _unread_scripts(model: str, sample: list[str]) -> set[str]:
    """Those whose words the model's tokenizer drops as unknown, or spells out piece by piece."""
    from transformers import AutoTokenizer

    with loading(model):
        tokenizer = AutoTokenizer.from_pretrained(model)
    words = defaultdict(list)
    for script, run in groupby(" ".join(sample), _script):
        words[script].append("".join(run))
    unread = set()
    for script in words.keys() - {"", "LATIN"}:
        text = " ".join(words[script])
        tokens = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        unknown = tokens.count(tokenizer.unk_token_id) / max(len(tokens), 1)
        per_letter = len(tokens) / max(sum(map(str.isalpha, text)), 1)
        if unknown > 0.1 or per_letter > (1.5 if script in SYLLABIC else 0.8):
            unread.add(script)
    return unread
