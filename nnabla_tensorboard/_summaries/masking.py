"""Keeps secrets out of the logs, which people share more freely than their command lines."""

from __future__ import annotations

import re
from typing import Any, Collection, Sequence

MASK = "***"

_ALWAYS_SECRET = re.compile(r"passw(or)?d|passphrase|secret|webhook|credential|(api|access|private)key")
_LAST_WORD = re.compile(r".*token|key|pwd|pass|auth|authorization|sig|signature")
_ANY_WORD = {"token", "key"}  # `key_id` is a secret if it is text, and `key_dim` is a number.
_URL_USER = re.compile(r"(?<=://)[^/\s]+@")
_URL_PARAMETER = re.compile(r"(?<=[?&;])([\w.-]+)=([^&;\s'\"]+)")
_WEBHOOK_PATH = re.compile(r"(://hooks\.[^/\s]+/|://[^/\s]+/(?:api/)?(?:web)?hooks/)[^\s'\"]+")
_NUMBER = re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?")


def is_secret(name: str, value: Any) -> bool:
    """Whether a setting looks like a token, key, password or webhook. One that is unset or a switch does not."""
    if isinstance(value, bool) or str(value) in ("", "None"):
        return False
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)] or [""]
    if _ALWAYS_SECRET.search("".join(words)) or _LAST_WORD.fullmatch(words[-1]):
        return True
    return bool(_ANY_WORD.intersection(words)) and not _NUMBER.fullmatch(str(value))


def mask_urls(text: str) -> str:
    """`text` without its URLs' users and passwords, secret parameters and webhook paths."""
    if "://" not in text:
        return text
    text = _WEBHOOK_PATH.sub(rf"\1{MASK}", _URL_USER.sub(f"{MASK}@", text))
    return _URL_PARAMETER.sub(lambda found: f"{found[1]}={MASK}" if is_secret(*found.groups()) else found[0], text)


def mask_command(words: Sequence[str], secrets: Collection[str]) -> list[str]:
    """Masks `--token X`, `--token=X` and `token=X`, and the known `secrets`, which may follow a mere `-t`."""
    masked = []
    for before, word in zip(["", *words], words):
        name, _, value = word.partition("=")
        follows_option = before.startswith("-") and "=" not in before and not word.startswith("--")
        if word in secrets or (follows_option and is_secret(before, word)):
            word = MASK
        elif value in secrets or (re.fullmatch(r"[\w.+-]+", name) and is_secret(name, value)):
            word = f"{name}={MASK}"
        elif word.startswith("-") and word[2:] in secrets:
            word = word[:2] + MASK
        masked.append(mask_urls(word))
    return masked
