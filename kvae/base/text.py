"""Names and labels as text: how they are compared, saved and shown."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

MAX_NAME_BYTES = 255  # of a file, on the usual file systems
# Control characters, those that turn the text's direction, and stray bytes.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(value: Any) -> Any:
    """`value` as JSON can hold it: a number, a boolean, or else its text."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, bool | int | float) else str(value)


def composed(value: Any) -> Any:
    """One spelling for texts that Unicode holds equal, such as é and e with an accent after it."""
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def matches(names: Iterable[Any], others: Iterable[Any]) -> dict[Any, Any]:
    """The one of `others` that each of `names` stands for, if any. The closest spelling wins."""
    wanted = dict.fromkeys(names)
    spare = dict.fromkeys(others)
    matched = dict[Any, Any]()
    for key in (lambda name: name, composed, _caseless):
        offered = {key(other): other for other in spare if len(matched) < len(wanted)}
        for name in wanted:
            if name not in matched and key(name) in offered:
                matched[name] = offered.pop(key(name))
                del spare[matched[name]]
    return {name: matched[name] for name in wanted if name in matched}


def _caseless(value: Any) -> Any:
    return composed(value).casefold() if isinstance(value, str) else value


def printable(value: object, keep: str = "") -> str:
    """The text of `value`, with the characters that would steer a terminal escaped."""
    return _CONTROL.sub(lambda c: c[0] if c[0] in keep else ascii(c[0])[1:-1], str(value))


def file_name(path: str | os.PathLike[str]) -> str:
    r"""`path` as text that any file can hold. A byte that is not UTF-8 is escaped, as in \xe9."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")


def shortened(name: str, max_bytes: int = MAX_NAME_BYTES) -> str:
    """`name`, or if it is too long for a file, its two ends around a hash that keeps it unique."""
    encoded = os.fsencode(name)
    if len(encoded) <= max_bytes:
        return name
    middle = f"~{hashlib.sha256(encoded).hexdigest()[:12]}~"
    kept = (max_bytes - len(middle)) // 2
    start = encoded[:kept].decode(errors="ignore")
    end = encoded[-kept:].decode(errors="ignore")
    return start + middle + end
