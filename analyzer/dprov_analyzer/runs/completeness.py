"""Checks whether all of a run's spans have arrived."""

from msgspec import Struct

from dprov_analyzer.otlp.span import FLAG_KNOWS_REMOTE, FLAG_PARENT_IS_REMOTE, KIND_SERVER
from dprov_analyzer.runs.parts import RunPart
from dprov_analyzer.runs.tree import Node
from dprov_otel.dialects.values import first
from dprov_otel.vocabulary import Priority

_FINISH_REASON_KEYS = ("gen_ai.response.finish_reasons", "llm.finish_reason")


class Completeness(Struct, gc=False):
    roots: list[Node] = []
    orphans: list[Node] = []
    gaps: list[str] = []
    warnings: list[str] = []


def check(part: RunPart, trace_span_ids: set[str]) -> Completeness:
    found = Completeness()
    for top in part.tops:
        span = top.span
        if top.in_cycle:
            found.gaps.append(f"the parents of span {span.span_id} form a cycle")
        elif span.parent_id == span.span_id:
            found.warnings.append(f"span {span.span_id} names itself as its parent, and is taken as the root")
            found.roots.append(top)
        elif not span.parent_id or span.parent_id in trace_span_ids or _needs_no_parent(top, part):
            found.roots.append(top)
        else:
            found.orphans.append(top)
    if found.orphans:
        absent = sorted({node.span.parent_id for node in found.orphans})
        which = "an inner span" if found.roots or len(absent) > 1 else "its root span"
        more = f" and {len(absent) - 1} more" if len(absent) > 1 else ""
        found.gaps.append(f"{which} is missing ({absent[0]}{more})")
    for tier in (Priority.CRITICAL, Priority.STRUCTURAL):
        if lost := part.shed.get(str(tier)):
            found.gaps.append(f"its producer shed {lost} {tier!s} {'span' if lost == 1 else 'spans'}")
    return found


def unseen_tools(nodes: list[Node]) -> str:
    """A warning for a run with no tool step whose model stopped to call tools, else ""."""
    found = [node for node in nodes if node.content is not None]
    if any(node.content and node.content.requests for node in found):
        return ""
    for node in found:
        if "tool" in str(first(node.span.attributes, *_FINISH_REASON_KEYS) or "").lower():
            return (
                "its model asked for tools, but there are no tool spans and the requests were not captured; "
                "trace the tools, or switch content capture on"
            )
    return ""


def _needs_no_parent(top: Node, part: RunPart) -> bool:
    span = top.span
    if len(part.declared) == 1 and span.span_id in part.declared:
        return True
    if span.flags & FLAG_KNOWS_REMOTE:
        return bool(span.flags & FLAG_PARENT_IS_REMOTE)
    is_agent = top.identity is not None and top.identity.role == "agent"
    return len(part.tops) == 1 and (is_agent or span.kind == KIND_SERVER)
