"""The frozen alignment profiles of DProvenanceKit's Trace Specification v1, and its encodings."""

import hashlib
import json
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.runs.model import Step


class Profile(Struct, frozen=True):
    strategy: str
    version: int
    type_weight: float
    payload_weight: float
    structural_weight: float
    temporal_weight: float
    semantic_threshold: float
    max_ambiguous_candidates: int
    ambiguity_delta_threshold: float
    alignment_mode: str


PROFILES: Final = {
    "strict_audit_v1": Profile("strict_audit", 1, 0.5, 0.5, 0.0, 0.0, 0.99, 1, 0.0, "linear"),
    "developer_debug_v1": Profile("developer_debug", 1, 0.4, 0.4, 0.15, 0.05, 0.75, 3, 0.1, "spanAware"),
}


def profile_named(name: str) -> Profile:
    if name not in PROFILES:
        raise SettingsError(f"There is no profile {name!r}. Choose from: {', '.join(PROFILES)}.")
    return PROFILES[name]


def profile_hash(profile: Profile, evaluator: str = "ExactEquality_v1", engine_version: str = "1.0.0") -> str:
    """Hash the profile. Two v1 results are comparable only if their hashes are equal."""
    lines = {
        "contractVersion": "1.0.0",
        "engineVersion": engine_version,
        "strategy": profile.strategy,
        "profileVersion": profile.version,
        "typeWeight": float(profile.type_weight),
        "payloadWeight": float(profile.payload_weight),
        "structuralWeight": float(profile.structural_weight),
        "temporalWeight": float(profile.temporal_weight),
        "semanticThreshold": float(profile.semantic_threshold),
        "maxAmbiguousCandidates": profile.max_ambiguous_candidates,
        "ambiguityDeltaThreshold": float(profile.ambiguity_delta_threshold),
        "alignmentMode": profile.alignment_mode,
        "evaluatorIdentifier": evaluator,
    }
    return hashlib.sha256("\n".join(f"{key}:{value}" for key, value in lines.items()).encode()).hexdigest()


def encode_payload(step: Step) -> bytes:
    """A step as a v1 payload: its arguments, with `type` and `priority` unless they have their own."""
    arguments: Any = {} if step.arguments is None else step.arguments
    attributes = arguments if isinstance(arguments, dict) else {"value": arguments}
    payload = {"type": step.name, "priority": int(step.priority), **attributes}
    return json.dumps(payload, sort_keys=True, ensure_ascii=False, default=repr).encode()
