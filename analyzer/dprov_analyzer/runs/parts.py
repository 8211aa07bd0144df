"""Which spans of a trace make up which run, and what each run is called."""

from bisect import bisect_right
from collections.abc import Callable
from hashlib import sha1
from typing import Any

from msgspec import Struct

from dprov_analyzer.runs.dimensions import DIMENSION_KEYS
from dprov_analyzer.runs.tree import Node, walk
from dprov_otel.dialects.values import count, text
from dprov_otel.vocabulary import CONTEXT_ID, LABEL, RUN_ID, SHED_PREFIX, Priority

CONTEXT_KEYS = (CONTEXT_ID, "test.case.name")
LABEL_KEYS = (LABEL, "vcs.ref.head.name", "vcs.repository.ref.name")
REVISION_KEYS = ("vcs.ref.head.revision", "vcs.repository.ref.revision")
RECORDED_FINGERPRINT = "dprov.v1.fingerprint"
_NAMING_KEYS = (*CONTEXT_KEYS, *LABEL_KEYS, *REVISION_KEYS, RECORDED_FINGERPRINT)
_INHERITED_KEYS = DIMENSION_KEYS.union(_NAMING_KEYS)
_SHED_KEYS = {SHED_PREFIX + str(tier): str(tier) for tier in Priority}
_TAG_KEYS = frozenset((*_NAMING_KEYS, *_SHED_KEYS, RUN_ID))

Tags = dict[str, str]


class RunPart(Struct, gc=False):
    """The spans of one run, in pre-order."""

    id: str
    tops: list[Node] = []
    nodes: list[Node] = []
    # The ids of tops that said they begin a run, and so need no parent.
    declared: set[str] = set()
    # What the spans above the run say of it.
    inherited: Tags = {}
    # What its own spans say. The topmost one that sets a key wins.
    tags: Tags = {}
    shed: dict[str, int] = {}
    resources: list[dict[str, Any]] = []

    def tag(self, *keys: str) -> str:
        """The first of these keys that stands on a span of the run, above it, or on a resource."""
        for key in keys:
            for source in (self.tags, self.inherited, *self.resources):
                if key in source and (value := text(source[key])):
                    return value
        return ""


def split_trace(nodes: list[Node]) -> list[RunPart]:
    """Split a trace into runs, where spans declare run ids or subtrees differ in context."""
    trace_id = nodes[0].span.trace_id
    tagged = _tagged(nodes)
    whole = RunPart(trace_id, [node for node in nodes if not node.depth], nodes)
    parts = [whole]
    if any(RUN_ID in node.span.attributes for node in tagged):
        parts = _split(whole, lambda node, _: text(node.span.attributes.get(RUN_ID)))
    if parts[0].id == trace_id and len({_context_of(node) for node in tagged} - {""}) > 1:
        parts[:1] = _split_by_context(parts[0])
    for part in parts:
        _read_tags(part, tagged if part is whole else _tagged(part.nodes))
    return [part for part in parts if part.nodes]


def _tagged(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if not _TAG_KEYS.isdisjoint(node.span.attributes)]


def _context_of(node: Node) -> str:
    return next(filter(None, (text(node.span.attributes.get(key)) for key in CONTEXT_KEYS)), "")


def _split_by_context(whole: RunPart) -> list[RunPart]:
    """Make a run of each context, since a test runner may put its whole session in one trace."""
    contexts, stack = set(), list(whole.tops)
    while stack:
        node = stack.pop()
        if context := _context_of(node):
            contexts.add(context)
        else:
            stack += node.children
    if len(contexts) < 2:
        return [whole]

    def run_id(node: Node, around: RunPart) -> str:
        context = _context_of(node) if around.id == whole.id else ""
        return context and sha1(f"{whole.id}:{context}".encode(), usedforsecurity=False).hexdigest()[:32]

    return _split(whole, run_id)


def _split(whole: RunPart, run_id_of: Callable[[Node, RunPart], str]) -> list[RunPart]:
    """Cut out each subtree that names a run other than the one around it. The rest comes first."""
    rest = RunPart(whole.id)
    parts = {rest.id: rest}
    above: list[tuple[RunPart, Tags]] = []
    for node in whole.nodes:
        del above[node.depth :]
        around, tags = above[-1] if above else (rest, {})
        run_id = run_id_of(node, around)
        part = parts.get(run_id or around.id) or parts.setdefault(run_id, RunPart(run_id, inherited=tags))
        if part is not around or not above:
            part.tops.append(node)
            if run_id:
                part.declared.add(node.span.span_id)
        above.append((part, tags | _names_on(node)))
    cut = {node.span.span_id for part in parts.values() for node in part.tops}
    for node in whole.nodes:
        node.children = [child for child in node.children if child.span.span_id not in cut]
    _adopt_orphans(rest, [part for part in parts.values() if part is not rest], whole)
    for part in parts.values():
        part.nodes = walk(part.tops)
    return list(parts.values())


def _adopt_orphans(rest: RunPart, runs: list[RunPart], whole: RunPart) -> None:
    """Give each span whose parent is missing to the declared run that it ran during."""
    runs = sorted(runs, key=lambda run: run.tops[0].span.start_ns)
    starts = [run.tops[0].span.start_ns for run in runs]
    loose = {top.span.span_id for top in whole.tops if top.span.parent_id} - rest.declared
    tops, rest.tops = rest.tops, []
    for top in tops:
        index = bisect_right(starts, top.span.start_ns) - 1
        is_inside = index >= 0 and top.span.end_ns <= runs[index].tops[0].span.end_ns
        (runs[index] if is_inside and top.span.span_id in loose else rest).tops.append(top)


def _names_on(node: Node) -> Tags:
    attributes = node.span.attributes
    return {
        key: value for key in _INHERITED_KEYS.intersection(attributes) if (value := text(attributes[key]))
    }


def _read_tags(part: RunPart, tagged: list[Node]) -> None:
    resource = None
    for node in part.nodes:
        if node.span.resource is not resource:
            resource = node.span.resource
            part.resources.append(resource.attributes)
    for node in sorted(tagged, key=lambda node: node.depth):
        part.tags = _names_on(node) | part.tags
        for key, tier in _SHED_KEYS.items():
            if key in node.span.attributes and (lost := count(node.span.attributes[key])):
                part.shed[tier] = part.shed.get(tier, 0) + lost
