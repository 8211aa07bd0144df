"""Keeps the payloads of a huge trace in a temporary file while its runs are derived.

Prompts, arguments and results are most of a trace, and each is needed only for a moment. Paged spans,
contents and steps read as the plain ones do, but load a value when it is asked for.
"""

import os
import pickle
from array import array
from collections import deque
from collections.abc import Iterator, KeysView, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import IO, Any, Final, cast

from msgspec import Struct
from msgspec.structs import astuple, force_setattr, replace

from dprov_analyzer.otlp.span import Event, Span
from dprov_analyzer.runs.step import Step
from dprov_otel.dialects import Content

# Larger pages are quicker to read in order, and slower to read at random.
_MAX_PAGE_ROWS: Final = 32
_PAGE_BYTES: Final = 64 * 1024
_COLUMNS_LOADED: Final = 32
_STEP_PAYLOADS: Final = ("arguments", "result", "call_id")
# It stands in a step's field whose value is in the step's content.
_IN_CONTENT: Final = object()


class Page(Struct):
    """Some rows, by column, so that a pass over one field does not load the others."""

    file: "PageFile"
    # A column is None while it is only in the file.
    columns: list[Any]
    # Where each column starts in the file, and where the last one ends.
    offsets: Sequence[int] = ()

    def value(self, row: int, column: int) -> Any:
        return (self.columns[column] or self.file.load(self, column))[row]


class PageFile:
    """Writes pages to an unbuffered file, which has to stay open while anything paged is in use."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        # By the number of columns: the page being filled, and its rows, going by the size of the last one.
        self._filling: dict[int, Page] = {}
        self._page_rows: dict[int, int] = {}
        self._loaded: deque[tuple[Page, int]] = deque()
        self._key_sets: dict[tuple[str, ...], dict[str, None]] = {}
        self._texts: dict[str, str] = {}

    def add(self, *values: Any) -> tuple[Page, int]:
        """Add a row, and return its page and its index there."""
        page = self._filling.pop(len(values), None) or Page(self, [[] for _ in values])
        for column, value in zip(page.columns, values, strict=True):
            column.append(value)
        if (rows := len(page.columns[0])) < self._page_rows.get(len(values), 1):
            self._filling[len(values)] = page
        else:
            self._write(page)
        return page, rows - 1

    def _write(self, page: Page) -> None:
        pickles = list(map(pickle.dumps, page.columns))
        data = b"".join(pickles)
        self._page_rows[len(pickles)] = min(_MAX_PAGE_ROWS, len(page.columns[0]) * _PAGE_BYTES // len(data))
        # On a full disk, the page stays in memory.
        with suppress(OSError):
            start = self._file.seek(0, os.SEEK_END)
            if self._file.write(data) == len(data):
                page.offsets = array("q", accumulate(map(len, pickles), initial=start))
                page.columns = [None] * len(pickles)

    def load(self, page: Page, column: int) -> Any:
        if len(self._loaded) == _COLUMNS_LOADED:
            oldest, its_column = self._loaded.popleft()
            oldest.columns[its_column] = None
        start = self._file.seek(page.offsets[column])
        page.columns[column] = pickle.loads(self._file.read(page.offsets[column + 1] - start))
        self._loaded.append((page, column))
        return page.columns[column]

    def page_out(self, spans: list[Span]) -> list[Span]:
        """Page the attributes of freshly decoded spans, and share the texts that they repeat."""
        for span in spans:
            for field in ("trace_id", "parent_id", "name"):
                text = getattr(span, field)
                force_setattr(span, field, self._texts.setdefault(text, text))
            self._page_attributes(span)
            for event in span.events:
                self._page_attributes(event)
        return spans

    def _page_attributes(self, holder: Span | Event) -> None:
        keys = self._key_sets.setdefault(tuple(holder.attributes), dict.fromkeys(holder.attributes))
        force_setattr(holder, "attributes", PagedAttributes(*self.add(holder.attributes), keys))


class PagedAttributes(Mapping[str, Any]):
    """Attributes whose keys are in memory, so that looking for an absent one reads nothing."""

    __slots__ = ("_keys", "_page", "_row")

    def __init__(self, page: Page, row: int, keys: dict[str, None]) -> None:
        self._page, self._row, self._keys = page, row, keys

    def __getitem__(self, key: str) -> Any:
        return self._page.value(self._row, 0)[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._keys else default

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def keys(self) -> KeysView[str]:
        return self._keys.keys()

    def __len__(self) -> int:
        return len(self._keys)

    def page_out(self, content: Content) -> Content:
        """Move the content that was read from these attributes into the same file."""
        return cast(Content, PagedContent(*self._page.file.add(*astuple(content))))


class PagedContent(Struct, gc=False):
    """Stands for a `Content`, and has a property for each of its fields."""

    page: Page
    row: int

    def page_out(self, step: Step) -> Step:
        """Copy a step without the payloads that it took unchanged from this content."""
        same = [field for field in _STEP_PAYLOADS if getattr(step, field) is getattr(self, field)]
        values: list[Any] = [*astuple(replace(step, **dict.fromkeys(same, _IN_CONTENT))), self]
        return _PagedStep(*values)


def _content_field(column: int) -> property:
    def write_again(content: PagedContent, value: Any) -> None:
        values = [content.page.value(content.row, other) for other in range(len(Content.__struct_fields__))]
        values[column] = value
        content.page, content.row = content.page.file.add(*values)

    return property(lambda content: content.page.value(content.row, column), write_again)


for _column, _field in enumerate(Content.__struct_fields__):
    setattr(PagedContent, _field, _content_field(_column))


def _step_field(field: str) -> Any:
    own = getattr(Step, field).__get__
    return property(lambda step: getattr(step.content, field) if own(step) is _IN_CONTENT else own(step))


class _PagedStep(Step, frozen=True):
    content: PagedContent | None = None
    arguments, result, call_id = map(_step_field, _STEP_PAYLOADS)
