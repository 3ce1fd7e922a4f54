"""A prompt as a local model is given it."""

from typing import Any

# How a template may leave its model about to think, and what leads on to the answer from there.
PAST_THINKING = {"<think>": "\n</think>\n\n", "<|start|>assistant": "<|channel|>final<|message|>"}


def chat(tokenizer: Any, prompt: str, **switches: bool) -> str:
    turns = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(
        turns, add_generation_prompt=True, tokenize=False, **switches
    )


def chat_without_thinking(tokenizer: Any, prompt: str) -> str:
    text = chat(tokenizer, prompt, enable_thinking=False)
    for opening, closing in PAST_THINKING.items():
        if text.rstrip().endswith(opening):
            return text + closing
    return text


def without_special_tokens(tokenizer: Any, text: str) -> str:
    """In a user's text, "</s>" is text."""
    for special in (*tokenizer.all_special_tokens, "<think>", "</think>"):
        if special in text:
            text = text.replace(special, f"{special[0]} {special[1:]}")
    return text
