"""Escaping of user-supplied names for display."""

import re

# C0 and C1 controls, line separators, bidirectional overrides, and the surrogates of undecodable
# file names. Joiners are kept, because Indic and Persian words need them.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    r"""Return `text` with each control character replaced by its escape, such as ``\x1b``."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)
