"""Responses that no one should train on, whatever their answer."""

import zlib


def flaw(response: str, prompt: str) -> str | None:
    """ "looping" or "echo" for a response that repeats itself or the prompt."""
    data = response.encode(errors="replace")
    if len(data) > 400 and len(zlib.compress(data, 1)) < len(data) / 10:
        return "looping"
    return "echo" if response.strip() == prompt.strip() else None
