"""A run as the rows that queries read. All of it is worked out before the write begins."""

import hashlib
from itertools import chain
from operator import attrgetter
from typing import Any, Final

from msgspec import Struct, msgpack

from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.prices import total_cost, usage_by_model
from dprov_analyzer.runs.replay import finish_seqs
from dprov_analyzer.store.derivation import DerivedRun
from dprov_analyzer.store.sql import arguments
from dprov_analyzer.store.sql.database import LARGEST_INTEGER
from dprov_analyzer.store.sql.text import attribute_lines, storable, to_json

# The fields of a summary that have a column, in the order of the columns.
TEXT_FIELDS: Final = (
    *("id", "trace_id", "context", "label", "revision"),
    *("fingerprint", "tool_fingerprint", "session", "user"),
)
NUMBER_FIELDS: Final = ("span_count", "step_count", "start_ns", "end_ns", "input_tokens", "output_tokens")
# USER is a reserved word.
COLUMN_OF: Final = {field: field for field in (*TEXT_FIELDS, *NUMBER_FIELDS)} | {"user": "user_id"}
RUN_COLUMNS: Final = (*COLUMN_OF.values(), "complete", "failed", "cost", "lot")

_texts_of: Final = attrgetter(*TEXT_FIELDS)
_names_of: Final = attrgetter("name", "role", "engine")
_numbers_of: Final = attrgetter(*NUMBER_FIELDS)


class Shared(Struct, frozen=True, gc=False):
    """A row that equal runs have in common, and the rows that belong to it."""

    digest: bytes
    values: tuple[Any, ...]
    members: list[tuple[Any, ...]]


class RunRows(Struct, frozen=True, gc=False):
    # For RUN_COLUMNS.
    values: tuple[Any, ...]
    shape: Shared
    origin: Shared
    profile: Shared | None
    # The attributes that are not the resource's, and the arguments.
    details: tuple[str, bytes | None] | None
    # The names of a model, and what the run used of it.
    usage: list[tuple[Shared, tuple[Any, ...]]]
    # None if the run has nothing for a row of `excerpts`.
    excerpt: tuple[Any, ...] | None


def rows_of(derived: DerivedRun) -> RunRows:
    from dprov_analyzer.population.gather import lot_of

    run = derived.run
    texts = _texts_of(run)
    if "\0" in "".join(texts):
        texts = _without_nul(texts)
    uses = usage_by_model(run.charges)
    cost = total_cost([use.cost for use in uses])
    own, packed = _own_attributes(run), arguments.pack(run.steps)
    return RunRows(
        values=(
            *texts,
            *_clamped(_numbers_of(run)),
            *(run.complete, run.failed, None if cost.unknown else cost.dollars, lot_of(run)),
        ),
        shape=_shared((), _steps(run)),
        origin=_origin(run, own),
        profile=None if derived.profile is None else _shared((derived.profile,), []),
        details=(attribute_lines(own), packed) if own or packed else None,
        usage=[
            (
                _shared((to_json(use.models),), []),
                (
                    *_clamped((use.uncached_tokens, use.cache_read_tokens, use.cache_write_tokens)),
                    *(min(use.output_tokens, LARGEST_INTEGER), use.cost),
                ),
            )
            for use in uses
        ],
        excerpt=_excerpt(derived),
    )


def _excerpt(derived: DerivedRun) -> tuple[Any, ...] | None:
    excerpt = derived.excerpt
    values = (
        storable(excerpt.input),
        storable(excerpt.answer),
        storable(derived.words),
        excerpt.returned_error,
    )
    return values if any(values) else None


def _shared(values: tuple[Any, ...], members: list[tuple[Any, ...]]) -> Shared:
    return Shared(
        hashlib.blake2b(msgpack.encode((values, members)), digest_size=16).digest(), values, members
    )


def _without_nul(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([storable(value) if isinstance(value, str) and "\0" in value else value for value in values])


def _clamped(numbers: tuple[int | None, ...]) -> list[int | None]:
    """Cap numbers at what a column holds. OTLP's times are unsigned, and token counts add up."""
    return [number if number is None or number < LARGEST_INTEGER else LARGEST_INTEGER for number in numbers]


def _steps(run: Run) -> list[tuple[Any, ...]]:
    rows = [
        (step.seq, step.mirror, end, step.name, step.role, step.engine, step.status == "error")
        for step, end in zip(run.steps, finish_seqs(run), strict=True)
    ]
    has_nul = "\0" in "".join(chain.from_iterable(map(_names_of, run.steps)))
    return list(map(_without_nul, rows)) if has_nul else rows


def _own_attributes(run: Run) -> dict[str, Any]:
    resource = run.spans[0].resource.attributes if run.spans else {}
    return {key: value for key, value in run.attributes.items() if resource.get(key) != value}


def _origin(run: Run, own: dict[str, Any]) -> Shared:
    """What the runs of one process have in common."""
    common = {key: value for key, value in run.attributes.items() if key not in own}
    names = run.service, run.version, run.environment
    values = *names, to_json(run.models), attribute_lines(common), to_json(list(own))
    return _shared(_without_nul(values), [_without_nul((name,)) for name in run.models or ("",)])
