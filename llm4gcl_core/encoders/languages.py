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

from llm4gcl_core.cache import stage
from llm4gcl_core.encoders.transformer import DEFAULT_MODEL, TransformerEncoder
from llm4gcl_core.errors import InputError
from llm4gcl_core.pretrained import revision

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
    other_scripts = _in_other_scripts(sample)
    if model is None and (other_scripts or _share_not_english(sample) >= MANY):
        model = MULTILINGUAL_MODEL
        print(f"Many texts are not in English, so the text model is {model}.", file=sys.stderr)
    name = str(model or DEFAULT_MODEL)
    if other_scripts:
        _complain(name, _scripts_unread_by(name, sample), sample, refuse_above=MOST)
    return name


def check_readable(encoder: TransformerEncoder, texts: Sequence[str], refuse: bool) -> None:
    """The same check, of later texts for a loaded model. Without `refuse`, it only warns."""
    sample = _sample(texts)
    if _in_other_scripts(sample):
        _complain(encoder.name, _unread_scripts(encoder, sample), sample, MOST if refuse else 1)


def _sample(texts: Sequence[str]) -> list[str]:
    """The same sample, whatever the order of the texts."""
    starts = [text[:SAMPLE_LENGTH] for text in texts if text.strip()]
    drawn = heapq.nsmallest(
        SAMPLE, set(starts), lambda text: (zlib.crc32(ascii(text).encode()), text)
    )
    return [unicodedata.normalize("NFKC", text) for text in drawn]


def _script(character: str) -> str:
    """Such as LATIN, CYRILLIC or CJK; empty for what is neither a letter nor a vowel mark."""
    in_words = unicodedata.category(character)[0] in "LM"
    return re.split("[ -]", unicodedata.name(character, ""))[0] if in_words else ""


def _in_other_scripts(sample: list[str]) -> bool:
    scripts = set(map(_script, set("".join(sample)))) - {"", "LATIN"}
    return bool(scripts) and _share_in(scripts, sample) >= SOME


def _share_in(scripts: Collection[str], sample: list[str]) -> float:
    """The share of the texts that have over a quarter of their letters in these scripts."""
    texts = [[_script(letter) in scripts for letter in text if letter.isalpha()] for text in sample]
    return sum(4 * sum(letters) > len(letters) for letters in texts) / max(len(sample), 1)


@stage()
def _share_not_english(sample: list[str]) -> float:
    """Texts of under four words are too short to tell, and count as English."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    texts = [[word for word in text.lower().split() if word.isalpha()] for text in sample]
    guesses = [identifier.classify(" ".join(words)) for words in texts if len(words) >= 4]
    foreign = sum(language != "en" and chance > 0.5 for language, chance in guesses)
    return foreign / max(len(sample), 1)


def _complain(model: str, unread: list[str], sample: list[str], refuse_above: float) -> None:
    share = _share_in(unread, sample)
    advice = "one made for them" if model == MULTILINGUAL_MODEL else MULTILINGUAL_MODEL
    problem = (
        f"{model} cannot read about {share:.0%} of the texts (scripts: {', '.join(unread)}). "
        f"Use another model, such as {advice}."
    )
    if share > refuse_above:
        raise InputError(problem)
    if share >= SOME:
        warnings.warn(problem, stacklevel=3)


@stage(model=revision)
def _scripts_unread_by(model: str, sample: list[str]) -> list[str]:
    return _unread_scripts(TransformerEncoder(model), sample)


def _unread_scripts(encoder: TransformerEncoder, sample: list[str]) -> list[str]:
    """Those whose words the model's tokenizer drops as unknown, or spells out piece by piece."""
    tokenizer = encoder.tokenizer
    words = defaultdict(list)
    for script, run in groupby(" ".join(sample), _script):
        words[script].append("".join(run))
    unread = set()
    for script in words.keys() - {"", "LATIN"}:
        text = " ".join(words[script])
        tokens = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        unknown_per_word = tokens.count(tokenizer.unk_token_id) / len(words[script])
        per_letter = len(tokens) / max(sum(map(str.isalpha, text)), 1)
        if unknown_per_word > 0.3 or per_letter > (1.5 if script in SYLLABIC else 0.8):
            unread.add(script)
    return sorted(unread)
