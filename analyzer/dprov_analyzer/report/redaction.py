"""Apply the privacy policy to a result before it is shared. Spans from other SDKs arrive unredacted."""

import dataclasses
import re
from collections.abc import Collection
from typing import Any, Final, TypeVar

from msgspec import Struct, structs

from dprov_analyzer.compare.findings import Change
from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.report.text import shared_start
from dprov_analyzer.runs.model import Run
from dprov_otel.privacy import REDACTED
from dprov_otel.sharing import DataRedactor, sharing_redactor

_Result = TypeVar("_Result")
# Our own words and ids, which a user's pattern could match by chance, and the spans, which no report shows.
_SPARED_FIELDS: Final = frozenset(
    {"id", "run_id", "trace_id", "span_id", "fingerprint", "kind", "role", "status", "origin", "spans"}
)
# These hold the agent's data, in which a field's name can make its value a secret.
_PAYLOAD_FIELDS: Final = frozenset({"arguments", "result", "input", "answer", "golden_answer", "old", "new"})
_MIN_QUOTED_CHARS: Final = 4
_HEAD_CHARS: Final = 12
_SCALARS: Final = (type(None), bool, int, float)


def redacted(result: _Result, spared: Collection[int] = ()) -> _Result:
    """Copy a record without its secrets, at any depth. Parts whose `id` is in `spared` are not read."""
    first = _Copier(spared, ())
    copy: _Result = first.copy(result)
    # A message may quote a value that only its field shows to be secret.
    quotable = [value for value in first.hidden if len(value) >= _MIN_QUOTED_CHARS and value != REDACTED]
    return _Copier(spared, quotable).copy(result) if quotable else copy


def redacted_verdict(result: GateResult, *, with_passing_runs: bool = False) -> GateResult:
    """Redact the gate's result. The runs of cases that pass cleanly are skipped, unless asked for."""
    quiet = (case for case in result.contexts if case.verdict is Verdict.PASS and not case.findings)
    return redacted(result, () if with_passing_runs else {id(case.comparison) for case in quiet})


class _Copier:
    def __init__(self, spared: Collection[int], quotable: Collection[str]) -> None:
        self.hidden: set[str] = set()
        self._spared = spared
        self._data = DataRedactor(sharing_redactor(), self._stand_in)
        self._by_head: dict[str, list[str]] = {}
        for value in quotable:
            self._by_head.setdefault(value[:_HEAD_CHARS], []).append(value)
        heads = "|".join(map(re.escape, sorted(self._by_head, key=len, reverse=True)))
        self._heads = re.compile(rf"(?<!\w)(?:{heads})") if heads else None
        self._texts: dict[str, str] = {}
        # By id, so that a row and its run still share their steps.
        self._records: dict[int, Any] = {}

    def _stand_in(self, value: str) -> str:
        self.hidden.add(value)
        return REDACTED

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS or id(value) in self._spared:
            return value
        if kind is str:
            if value not in self._texts:
                self._texts[value] = self._data.redact(self._without_quoted(value))
            return self._texts[value]
        if kind in (list, tuple, set, frozenset):
            return kind(map(self.copy, value))
        if kind is dict:
            return {self.copy(key): self.copy(item) for key, item in value.items()}
        if id(value) not in self._records:
            self._records[id(value)] = self._record(value)
        return self._records[id(value)]

    def _record(self, record: Any) -> Any:
        if isinstance(record, Struct):
            # Reading a run's cost would load the table of prices.
            names = [name for name in record.__struct_fields__ if name != "cost"]
            copy = structs.replace(record, **self._fields(record, names))
            if isinstance(record, Run):
                # The copy would otherwise read its answer from the spans.
                vars(copy).update(self._fields(record, ["answer"]))
            return copy
        if dataclasses.is_dataclass(record) and not isinstance(record, type):
            names = [field.name for field in dataclasses.fields(record) if field.init]
            return dataclasses.replace(record, **self._fields(record, names))
        return type(record)(*map(self.copy, record)) if isinstance(record, tuple) else record

    def _fields(self, record: Any, names: Collection[str]) -> dict[str, Any]:
        fields = {}
        for name in names:
            value = getattr(record, name)
            if name in _PAYLOAD_FIELDS and value is not None:
                path = re.findall(r"[^.\[\]]+", record.path) if isinstance(record, Change) else ()
                value = self._payload(value, path)
                fields[name] = self.copy(value) if self._heads else value
            elif name not in _SPARED_FIELDS and type(value) not in _SCALARS:
                fields[name] = self.copy(value)
        return fields

    def _payload(self, value: Any, path: Collection[str]) -> Any:
        """Redact a value that stands under these names, outermost first."""
        if any(map(self._data.redactor.hides, path)):
            return self._stand_in(str(value))
        return self._data.redact(value, next((name for name in reversed([*path]) if not name.isdigit()), ""))

    def _without_quoted(self, text: str) -> str:
        """Redact the values that were found secret elsewhere, even where they are cut short."""
        pieces: list[str] = []
        done = 0
        for match in self._heads.finditer(text) if self._heads else ():
            start = match.start()
            end = start + max(
                shared_start(value, text[start : start + len(value)]) for value in self._by_head[match[0]]
            )
            if start >= done and (len(match[0]) == _HEAD_CHARS or not text[end : end + 1].isalnum()):
                pieces += text[done:start], REDACTED
                done = end
        return "".join((*pieces, text[done:]))
