"""Text to show: names from files, made safe for a terminal, and durations."""

import re

# Controls, line separators, changes of writing direction, and what no encoding or XML can write.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def inert(text: object) -> str:
    """With the characters that could steer a terminal or break a document spelt out."""
    return _STEERING.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def duration(seconds: float) -> str:
    if seconds < 1e-6:
        return f"{seconds * 1e9:.0f} ns"
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.{2 if seconds < 1e-2 else 1}f} ms"
