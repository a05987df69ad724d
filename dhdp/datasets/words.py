"""The rules that split text of any script into words."""

import re
import string
import unicodedata
import warnings
from collections.abc import Container, Iterator, Sequence

import regex

# Letters, digits and their marks, joined by an apostrophe, by a decimal or thousands separator,
# or by the punctuation inside Catalan and Hebrew words.
_WORD = r"""(?![\p{M}\p{Join_Control}]) \w++
    (?: (?: '(?=\p{L}) | (?<=\d)[.,](?=\d) | (?<=l)·(?=l) | (?<=\p{Hebrew})["׳״] ) \w++ )*+"""
_WORDS = regex.compile(_WORD, regex.VERBOSE)
_WORDS_AND_SYMBOLS = regex.compile(f"{_WORD} | .", regex.VERBOSE)
_PUNCTUATION = string.punctuation.replace("_", "")
# French and Italian elisions (l'eau, dell'arte), and the English possessive.
_ELISION = r"(?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|un|quest|(?:a|da|de|ne|que|su)ll)'"
_CLITICS = regex.compile(rf"(?i)^{_ELISION}(?=[aeiouhyàâèéêîôœ])|(?:'s)+$")
_CONTRACTION_SUFFIXES = ("'d", "'ll", "'m", "'re", "'ve")
# NFKC would turn ™ into letters of the preceding word, and ´ into a space and a mark.
_REPLACEMENTS = {
    "’": "'",
    "‘": "'",
    "ʼ": "'",
    "´": "'",
    "™": " ",
    "\u200b": " ",
    "‐": "-",
    "‑": "-",
}
# Soft hyphens, direction marks, Arabic elongation, word joiners, variation selectors and BOMs.
_INVISIBLE = "\xad\u061c\u0640\u200e\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff"
_REPLACEABLE = re.compile(f"[{''.join(_REPLACEMENTS)}{_INVISIBLE}]")
_COLOUR_CODE = re.compile("\x1b\\[[0-9;]*m")
# Scripts that are written without spaces, and a length that few of their words exceed.
_UNSPACED_SCRIPTS = (
    (regex.compile(r"[\p{Han}\p{Hiragana}]"), 4),
    (regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"), 14),
)
_FIRST_UNSPACED_CHARACTER = "\u0e00"
_MAX_ENTRY_SEGMENTS = 32


def normalize_unicode(text: str, lowercase: bool) -> str:
    """Return `text` in NFKC, with one form of apostrophe and without invisible characters."""
    text = _REPLACEABLE.sub(
        lambda match: _REPLACEMENTS.get(match[0], ""), _COLOUR_CODE.sub("", text)
    )
    text = unicodedata.normalize("NFKC", text)
    # `lower` turns İ into i and a combining dot, which matches no typed word.
    return text.replace("İ", "i").lower() if lowercase else text


def find_words(chunk: str) -> list[str]:
    """Return the words in a normalized run of characters without spaces."""
    if chunk.isascii() and (word := chunk.strip(_PUNCTUATION)).isalnum():  # the common case
        return [word] if len(word) > 1 else []
    words = _WORDS.findall(chunk)
    if "'" in chunk:
        words = [_CLITICS.sub("", word) for word in words]
    # One ideograph or syllable is a word; one letter of a cased alphabet, or one digit, is not.
    return [
        word
        for word in words
        if (word.strip("_") if len(word) != 1 else unicodedata.category(word) == "Lo")
    ]


def match_entries(chunk: str, entries: Container[str]) -> Iterator[str]:
    """Yield the words of `chunk`, keeping `entries` such as "e-mail" whole. The longest wins."""
    segments, start = _WORDS_AND_SYMBOLS.findall(chunk), 0
    while start < len(segments):
        for end in range(min(len(segments), start + _MAX_ENTRY_SEGMENTS), start, -1):
            text = "".join(segments[start:end])
            if (entry := text) in entries or (entry := text.removesuffix("'s")) in entries:
                yield entry
                break
        else:
            yield from find_words(segments[start])
        start = end


def is_stop_word(word: str, stop_words: Container[str]) -> bool:
    """Return whether `word` is a stop word, or an English contraction of one."""
    if word in stop_words or "'" not in word:
        return word in stop_words
    if word.endswith(_CONTRACTION_SUFFIXES):
        return word.partition("'")[0] in stop_words
    return word.endswith("n't") and "not" in stop_words


class SegmentationCheck:
    """Detects Chinese, Japanese or Thai text whose words have not been separated by spaces."""

    def __init__(self) -> None:
        self.total_length = self.unsegmented_length = 0
        self.script_word_count = self.unsegmented_word_count = 0
        self.example = ""

    def add_chunk(self, chunk: str, words: Sequence[str]) -> None:
        self.total_length += len(chunk)
        if chunk.isascii() or max(chunk) < _FIRST_UNSPACED_CHARACTER:
            return
        for word in words:
            for script, max_length in _UNSPACED_SCRIPTS:
                length = len(script.findall(word))
                self.script_word_count += length > 0
                if length > max_length:
                    self.unsegmented_length += length
                    self.unsegmented_word_count += 1
                    self.example = self.example or word[:20]

    def report_unsegmented_text(self) -> None:
        if 3 * self.unsegmented_word_count <= self.script_word_count:
            return
        message = (
            f"text such as {self.example!r} has no spaces between its words; separate the words "
            "first with a segmenter, or define them with --token-pattern (`token_pattern`)"
        )
        if 4 * self.unsegmented_length > self.total_length:
            raise ValueError(message)
        warnings.warn(f"some {message}", stacklevel=2)
