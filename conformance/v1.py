"""The published vectors of DProvenanceKit's Trace Specification v1. Each event goes in as a span."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from conformance.events import Event, run_of, spans_of
from conformance.result import Result
from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.compare.v1.align import align_with_profile, compare_with_profile
from dprov_analyzer.compare.v1.profiles import PROFILES, Profile, encode_payload, profile_hash
from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.sqlite import SQLiteTraceStore

Document = dict[str, Any]


def _event(event: Document, engine: str = "") -> Event:
    return Event(
        event["type"],
        priority=str(event.get("priority", "critical")),
        arguments=event.get("attributes"),
        engine=event.get("engine") or engine,
        # The end of an id is enough to keep the order of ids, which breaks ties.
        span_id=event.get("id", "").replace("-", "")[-16:],
    )


def _payloads(document: Document) -> Iterator[Result]:
    for case in document["cases"]:
        (step,) = run_of("payload", [_event(case["event"])]).steps
        yield Result(step.name, case["canonical_json"].encode(), encode_payload(step))


def _fingerprints(document: Document) -> Iterator[Result]:
    for case in document["cases"]:
        run = run_of("fingerprint", [_event(event) for event in case["events"]])
        yield Result(case["description"], case["fingerprint"], run.fingerprint)


def _queries(document: Document) -> Iterator[Result]:
    with (
        TemporaryDirectory() as folder,
        closing(InMemoryTraceStore()) as memory,
        closing(SQLiteTraceStore(Path(folder) / "runs.db")) as sqlite,
    ):
        for run in document["corpus"]:
            spans = spans_of(run["context_id"], [_event(event, run["engine"]) for event in run["events"]])
            memory.add_spans(spans)
            sqlite.add_spans(spans)
        for case in document["cases"]:
            found = {
                name: sorted(run.context for run in store.query_runs(case["dsl"]))
                for name, store in (("memory", memory), ("sqlite", sqlite))
            }
            yield Result(
                case["description"], dict.fromkeys(found, sorted(case["expected_context_ids"])), found
            )


def _profile_hashes(document: Document) -> Iterator[Result]:
    for case in document["cases"]:
        # Where the vector is one of the two frozen profiles, it is the product's own copy that is hashed.
        given = Profile(**case["profile"])
        profile = PROFILES.get(f"{given.strategy}_v{given.version}", given)
        actual = profile_hash(profile, case["evaluator_identifier"], case["engine_version"])
        yield Result(case["description"], case["profile_hash"], actual)


def _alignments(document: Document) -> Iterator[Result]:
    for case in document["cases"]:
        base, other = (
            run_of(side, [_event(event) for event in case[side]]) for side in ("base", "comparison")
        )
        worst = next(iter(compare_with_profile(base, other, case["profile"]).findings), None)
        actual = {
            "regression_level": str(worst.severity if worst else Severity.NONE),
            "regression_strength": worst.strength if worst else 1.0,
            "alignment_state_kinds": [
                alignment.state for alignment in align_with_profile(base, other, case["profile"])
            ],
        }
        yield Result(case["description"], case["expected"], actual)


CHECKS = {
    "payload_encoding.json": _payloads,
    "run_fingerprint.json": _fingerprints,
    "query_semantics.json": _queries,
    "profile_hash.json": _profile_hashes,
    "alignment_verdict.json": _alignments,
}


def check_v1(folder: Path) -> Iterator[Result]:
    for file, check in CHECKS.items():
        for result in check(json.loads((folder / file).read_bytes())):
            yield Result(f"{file.removesuffix('.json')}: {result.name}", result.expected, result.actual)
