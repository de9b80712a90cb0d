"""Parses JSON a part at a time, since a trace's events would not all fit in memory at once."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from .model import TraceError

_SPACE = re.compile(r"[ \t\r\n]*")
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")
_BETWEEN_OBJECTS = re.compile(r"\},[ \t\r\n]*(?=\{)")
_LAST_PART = 4096
_LONGEST_TOKEN = 20  # An error this near the end of a block may only mean that a token was split.

# A shortcut consumes whole elements and their commas from a position, and returns where it stopped.
Shortcut = Callable[[str, int], int]


_decode = json.JSONDecoder().raw_decode


class Parser:
    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._text = ""
        self._at = 0
        self._lines = self._columns = 0  # These count what came before `_text`.

    def peek(self) -> str:
        """Return the next character that is not white space, or "" at the end of the file."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not (_may_be_cut(error) and self._read_more()):
                    raise self._explain(error) from None
            except (RecursionError, ValueError):
                raise TraceError(
                    "it is not a trace: its JSON is too deep, or has a huge number"
                ) from None
            else:
                # A number may go on in the next block.
                if end + _LONGEST_TOKEN < len(self._text) or not self._read_more():
                    self._at = end
                    return value

    def keys(self) -> Iterator[str]:
        """Yield the keys of an object. The caller must read each value before the next key."""
        self._expect("{")
        is_open = self.peek() != "}" or not self._expect("}")
        while is_open:
            if self.peek() != '"':
                raise self._unexpected("Expecting a key in double quotes")
            key = self.value()
            self._expect(":")
            yield key
            is_open = self._expect(",}") == ","

    def batches(self, shortcut: Shortcut, may_stay_open: bool) -> Iterator[list[Any]]:
        """Yield lists of the elements of an array, except those that `shortcut` consumes."""
        self._expect("[")
        is_first = True
        while (character := self.peek()) != "]":
            if not character and may_stay_open and not is_first:
                return
            is_first = False
            self._at = shortcut(self._text, self._at)
            batch = self._run_of_objects() + self._whole_elements()
            if self.peek() not in ("]", "") or not character:
                batch.append(self.value())
                if self.peek() != "]" and (self.peek() or not may_stay_open):
                    self._expect(",")
            yield batch
        self._expect("]")

    def finish(self) -> None:
        if self.peek():
            raise self._invalid("Extra data", self._at)

    def _run_of_objects(self) -> list[Any]:
        """Parse in one call up to a guess at the last element's end. A wrong guess gives []."""
        text = self._text
        guesses = list(_BETWEEN_OBJECTS.finditer(text, max(self._at, len(text) - _LAST_PART)))
        if not guesses:
            return []
        run = f"[{text[self._at : guesses[-1].start() + 1]}]"
        try:
            elements, end = _decode(run)
        except (RecursionError, ValueError):
            return []
        if end < len(run):
            return []
        self._at = guesses[-1].end()
        return elements  # type: ignore[no-any-return]

    def _whole_elements(self) -> list[Any]:
        """Parse the buffered elements that a comma follows. Errors are left for `value` to find."""
        text, at, elements = self._text, self._at, []
        try:
            while True:
                element, end = _decode(text, at)
                if (comma := _COMMA.match(text, end)) is None:
                    break
                elements.append(element)
                at = comma.end()
        except (RecursionError, ValueError):
            pass
        self._at = at
        return elements

    def _read_more(self) -> bool:
        """At least double the unparsed text, so that a long value is parsed in linear time."""
        text, at = self._text, self._at
        parts, missing = [text[at:]], len(text) - at
        for block in self._blocks:
            parts.append(block)
            if (missing := missing - len(block)) < 0:
                break
        if not any(parts[1:]):
            return False
        self._lines, self._columns = self._place(at)
        self._text, self._at = "".join(parts), 0
        return True

    def _place(self, at: int) -> tuple[int, int]:
        newline = self._text.rfind("\n", 0, at)
        columns = at - newline - 1 if newline >= 0 else self._columns + at
        return self._lines + self._text.count("\n", 0, at), columns

    def _expect(self, characters: str) -> str:
        character = self.peek()
        if not character or character not in characters:
            raise self._unexpected(f"Expecting {' or '.join(map(repr, characters))}")
        self._at += 1
        return character

    def _unexpected(self, message: str) -> TraceError:
        return self._invalid(message, self._at) if self.peek() else self._truncated(self._at)

    def _explain(self, error: json.JSONDecodeError) -> TraceError:
        rest = error.doc[error.pos : error.pos + _LONGEST_TOKEN]
        is_closed = set(rest[:-1]) & set(",}]") or rest in ("}", "]")
        if error.msg.startswith("Unterminated") or (_may_be_cut(error) and not is_closed):
            return self._truncated(error.pos)
        return self._invalid(error.msg.removesuffix(" at"), error.pos)

    def _truncated(self, at: int) -> TraceError:
        return TraceError(f"it is truncated: its JSON breaks off in line {self._place(at)[0] + 1}")

    def _invalid(self, message: str, at: int) -> TraceError:
        line, column = self._place(at)
        return TraceError(
            f"it is not valid JSON: {message} in line {line + 1}, column {column + 1}"
        )


def _may_be_cut(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or len(error.doc) - error.pos < _LONGEST_TOKEN
