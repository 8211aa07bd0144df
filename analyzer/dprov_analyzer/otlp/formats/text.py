"""Spans from text that holds JSON documents: one, one a line, or many in a row, in any known form."""

import json
import re
from collections.abc import Iterator
from typing import Any, Final, TextIO

from dprov_analyzer.errors import InputError, LimitError
from dprov_analyzer.otlp import limits, values
from dprov_analyzer.otlp.batch import Batch, quoted
from dprov_analyzer.otlp.compression import CutOffError
from dprov_analyzer.otlp.json import REQUEST_KEYS, decode_document, decode_if_regular
from dprov_analyzer.otlp.span import Span
from dprov_otel.dialects.values import structured

_READ_CHARS: Final = 64 * 1024
_OTHER_SIGNALS: Final = frozenset({"resourceLogs", "resource_logs", "resourceMetrics", "resource_metrics"})
# The APIs of Jaeger, Tempo and Langfuse, and MLflow's command line.
_WRAPPERS: Final = ("data", "result", "trace", "traces")
_UNKNOWN: Final = (
    "JSON, but not in a known trace format. dprov reads OTLP, the exports of Langfuse, MLflow, Jaeger "
    "and Tempo, and Python's console dumps"
)
_MAX_WRAPPERS: Final = 4
_MAX_DAMAGED_LINES: Final = 100

_CONTENT: Final = re.compile(r"[^\s\ufeff]").search
_OPENING: Final = re.compile(r'(?:\[\s*){0,3}\{\s*(?:["}]|\Z)|\[\s*(?:\]|\Z)').match
# A program that prints without a newline leaves its words in front of the next span.
_CONSOLE_OPENING: Final = re.compile(r'\{(?:\n|"name": "(?:[^"\\{]|\\.)*+", "context": \{"trace_id")').search
_CONSOLE_SPAN: Final = re.compile(r'\{\s*"name": "(?:[^"\\]|\\.)*+",\s*"context": \{\s*"trace_id"').search
_CONSOLE_START: Final = re.compile(r'\{\s*"name"').match
_PART_OF_SPAN: Final = re.compile(
    r'"(?:span_id|parent_id)": "0x|"(?:spanId|spanID|resourceSpans|resource_spans)"'
).search
_PARSE: Final = json.JSONDecoder().raw_decode


class _Window:
    """The unread part of a text. It ends at the end of a line, so it never splits a JSON token."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.text = ""
        self.at = 0
        self.line = 1

    def grow(self) -> bool:
        """Double what is in view. False at the end of the text."""
        unread = self.text[self.at :]
        room = limits.MAX_MESSAGE_BYTES - len(unread)
        more = self._stream.read(min(max(len(unread), _READ_CHARS), max(room, 1)))
        if not more:
            return False
        more += self._stream.readline(max(room - len(more), 0) + 1)
        if room <= 0 or (len(more) > room and not more.endswith("\n")):
            limit = limits.in_words(limits.MAX_MESSAGE_BYTES)
            raise LimitError(f"one JSON document is larger than the limit of {limit}; use JSON Lines")
        self.text, self.at = unread + more, 0
        return True

    def advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at = to

    def skip_space(self) -> bool:
        """Move past white space. False at the end of the text."""
        while (match := _CONTENT(self.text, self.at)) is None:
            self.advance(len(self.text))
            if not self.grow():
                return False
        self.advance(match.start())
        return True

    def line_end(self) -> int:
        return self.text.find("\n", self.at) + 1 or len(self.text)

    def runs_out_at(self, position: int) -> bool:
        """Whether `parse` failed there because the text ends, or its last line is unfinished."""
        return not _CONTENT(self.text, position) or self.text.find("\n", position) < 0

    def parse(self) -> tuple[Any, str]:
        """The next JSON document, and its text."""
        while True:
            try:
                document, end = _PARSE(self.text, self.at)
            except json.JSONDecodeError as error:
                if _CONTENT(self.text, error.pos) or not self.grow():
                    raise
            else:
                source = self.text[self.at : end]
                self.advance(end)
                return document, source


class _Reader:
    """Reads batches from a text. Only a console dump may have other output between its spans."""

    def __init__(self, stream: TextIO) -> None:
        self._window = _Window(stream)
        # The first text that was no trace data. It is an error, except in a console dump.
        self._stray: str | None = None
        self._seen_console = False
        self._seen_export = False
        self._langfuse_roots: dict[str, Span] = {}

    def batches(self) -> Iterator[Batch]:
        """Yield the batches. After a damaged line it goes on, and raises for the first at the end."""
        window, tried_line = self._window, 0
        damage: list[InputError] = []
        while len(damage) < _MAX_DAMAGED_LINES and window.skip_space():
            line = window.line
            try:
                batch = (self._regular_line() if line != tried_line else None) or self._next()
            except (CutOffError, LimitError) as error:
                damage.append(
                    error if isinstance(error, CutOffError) else LimitError(f"line {line}: {error}")
                )
                break
            except InputError as error:
                damage.append(InputError(f"line {line}: {error}"))
                window.advance(window.line_end())
                continue
            tried_line = line
            if self._stray and self._seen_export:
                damage.append(InputError(self._stray))
                self._stray = None
            batch.problems[:] = [f"{problem} (line {line})" for problem in batch.problems]
            yield batch
        yield Batch(list(self._langfuse_roots.values()))
        if damage:
            raise damage[0]
        if self._stray and not self._seen_console:
            raise InputError(self._stray)

    def _regular_line(self) -> Batch | None:
        """Read the rest of the line if it is regular OTLP, without looking for the document's end first."""
        window = self._window
        end = window.line_end()
        batch = self._regular(window.text[window.at : end])
        if batch is not None:
            window.advance(end)
        return batch

    def _regular(self, source: str) -> Batch | None:
        batch = decode_if_regular(source) if source.startswith("{") else None
        self._seen_export |= bool(batch and batch.spans)
        return batch

    def _next(self) -> Batch:
        window, line = self._window, self._window.line
        if not _OPENING(window.text, window.at):
            return self._skip_line()
        try:
            document, source = window.parse()
        except json.JSONDecodeError as error:
            return self._broken(error)
        except ValueError:
            raise LimitError("a number has too many digits") from None
        except RecursionError:
            raise LimitError(values.TOO_DEEP) from None
        if batch := self._regular(source):
            return batch
        batch = Batch([])
        if not self._add(document, batch, 0):
            self._note_stray(line, _UNKNOWN)
        return batch

    def _broken(self, error: json.JSONDecodeError) -> Batch:
        """Skip invalid JSON if it is a program's other output. Raise if it is damaged trace data."""
        window = self._window
        span = _CONSOLE_SPAN(window.text, window.at, error.pos)
        if span and span.start() > window.at:
            # Other output opened a bracket that it never closed.
            return self._skip_to(span.start(), "not JSON")
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        if window.runs_out_at(error.pos):
            if not (self._seen_export or self._seen_console):
                raise InputError(f"the JSON is cut off or damaged: {problem}")
            if self._seen_export or _CONSOLE_START(window.text, window.at):
                raise CutOffError(f"the JSON from line {window.line} on is cut off")
            return self._skip_to(len(window.text), "not JSON")
        line = window.line + window.text.count("\n", window.at, error.pos)
        cause = f"damaged JSON at line {line}, column {error.colno}: {problem}"
        if _PART_OF_SPAN(window.text, window.at, error.pos):
            raise InputError(cause)
        return self._skip_to(error.pos, cause)

    def _skip_line(self) -> Batch:
        window = self._window
        end = window.line_end()
        if opening := _CONSOLE_OPENING(window.text, window.at + 1, end):
            end = opening.start()
        words = window.text[window.at : end].strip()
        if _PART_OF_SPAN(words):
            raise InputError(f"part of a span stands outside any JSON document: {quoted(words)}")
        return self._skip_to(end, f"not JSON: {quoted(words)}")

    def _skip_to(self, end: int, cause: str) -> Batch:
        self._note_stray(self._window.line, cause)
        self._window.advance(end)
        return Batch([])

    def _note_stray(self, line: int, cause: str) -> None:
        self._stray = self._stray or f"line {line}: {cause}"

    def _add(self, document: Any, batch: Batch, depth: int) -> bool:
        """Add a document's spans to the batch. False if it is, or holds, something unknown."""
        if depth > _MAX_WRAPPERS or not isinstance(document, list | dict):
            return False
        if isinstance(document, list):
            known = [self._add(item, batch, depth + 1) for item in document]
            return all(known)
        if not _OTHER_SIGNALS.isdisjoint(document):
            from dprov_analyzer.otlp import logs

            batch.extend(logs.carriers_in(document))
        if (found := self._spans_in(document)) is not None:
            batch.extend(found)
            return True
        if wrapper := next((key for key in _WRAPPERS if key in document), None):
            return self._add(structured(document[wrapper]), batch, depth + 1)
        return not document or not _OTHER_SIGNALS.isdisjoint(document)

    def _spans_in(self, document: dict[str, Any]) -> Batch | None:
        """Decode a document by its format. None if it has no known one."""
        # Regular OTLP never gets here, so most commands need none of these.
        from dprov_analyzer.otlp.formats import console, jaeger, langfuse, mlflow

        if console.is_span(document):
            self._seen_console = True
            return console.decode_span(document)
        if jaeger.is_trace(document):
            batch = jaeger.decode_trace(document)
        elif not REQUEST_KEYS.isdisjoint(document):
            batch = decode_document(document)
        elif mlflow.is_trace(document):
            batch = mlflow.decode_trace(document)
        elif langfuse.is_export(document):
            batch = langfuse.decode(document, self._langfuse_roots)
        else:
            return None
        self._seen_export = True
        return batch


def read_text(stream: TextIO) -> Iterator[Batch]:
    """Read the spans in a text. Raise CutOffError if it ends inside a document that follows whole ones."""
    return _Reader(stream).batches()
