"""Lists a run's charges. Agents' spans repeat the cost of their calls, which must count once."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.runs.call import MODEL_ROLES
from dprov_analyzer.runs.prices import Charge
from dprov_analyzer.runs.step import Step
from dprov_analyzer.runs.tree import Node
from dprov_otel.dialects.billing import (
    COST_KEYS,
    RATE_KEYS,
    hour_cache_writes,
    model_names,
    provider_name,
    reported_cost,
    service_tier,
)


class _Total(Struct, gc=False):
    """A span that states a total, and a summary of the charges inside it."""

    reports: list[Node]
    # Where those that count begin in `_Bill.counted`.
    first: int
    reported: float = 0.0
    has_calls: bool = False
    lacks_tokens: bool = False
    # A charge of the one model that they all went to.
    sole: Charge | None = None
    is_mixed: bool = False

    def take(self, charge: Charge, is_call: bool) -> None:
        self.reported += charge.reported or 0
        self.has_calls |= is_call
        self.lacks_tokens |= charge.reported is None and _lacks_tokens(charge)
        self.sole = self.sole or charge
        self.is_mixed |= self.sole.models[:1] != charge.models[:1]


class _Bill:
    def __init__(self) -> None:
        self.charges: list[Charge] = []
        self.counted: list[int] = []
        # Those around the span at hand, the innermost last.
        self.totals: list[_Total] = []

    def add(self, charge: Charge, is_call: bool) -> None:
        if charge.counts:
            self.counted.append(len(self.charges))
            if self.totals:
                self.totals[-1].take(charge, is_call)
        self.charges.append(charge)

    def close(self) -> None:
        """Settle the innermost total. Its cost replaces its calls'; its tokens only if they lack any."""
        total = self.totals.pop()
        if (reported := _reported(total.reports)) is not None:
            self._replace(total, _charge(total.reports, [], max(reported, total.reported)))
        elif total.lacks_tokens and total.sole and not total.is_mixed:
            own = _charge(total.reports, [], None)
            models, provider = total.sole.models or own.models, total.sole.provider or own.provider
            self._replace(total, replace(own, models=models, provider=provider, tier=total.sole.tier))
        else:
            self._keep(total)
            if not total.has_calls:
                self.add(_charge(total.reports, [], None), True)

    def _replace(self, total: _Total, charge: Charge) -> None:
        for index in self.counted[total.first :]:
            self.charges[index] = replace(self.charges[index], counts=False)
        del self.counted[total.first :]
        self.add(charge, True)

    def _keep(self, inner: _Total) -> None:
        if self.totals and inner.sole:
            outer = self.totals[-1]
            outer.take(replace(inner.sole, reported=inner.reported), inner.has_calls)
            outer.lacks_tokens |= inner.lacks_tokens
            outer.is_mixed |= inner.is_mixed


def charges_of(nodes: list[Node], steps: Sequence[Step]) -> tuple[Charge, ...]:
    """List the run's charges. Call `total_usage` first, which corrects the token counts."""
    others = {step.span_id: step.other_span_ids for step in steps if step.other_span_ids}
    twins = {span_id for span_ids in others.values() for span_id in span_ids}
    by_id = {node.span.span_id: node for node in nodes} if others else {}
    bill = _Bill()
    totals = bill.totals
    for node in nodes:
        while totals and totals[-1].reports[0].depth >= node.depth:
            bill.close()
        span, identity, content = node.span, node.identity, node.content
        if span.span_id in twins:
            continue
        reports, reported = [node], None
        if span.span_id in others:
            reports += [by_id[span_id] for span_id in others[span.span_id] if span_id in by_id]
        if len(reports) > 1 or not COST_KEYS.isdisjoint(span.attributes):
            reported = _reported(reports)
        if identity and identity.role in MODEL_ROLES:
            bill.add(_of_call(reports, reported), identity.role == "llm")
        elif reported is not None or (content and content.input_tokens is not None):
            totals.append(_Total(reports, len(bill.counted)))
    while totals:
        bill.close()
    return tuple(bill.charges)


def models_of(charges: Sequence[Charge]) -> tuple[str, ...]:
    """The models' names, as requested and as reported, in order of first use."""
    return tuple({name: None for charge in charges for name in charge.models})


def _reported(reports: list[Node]) -> float | None:
    """The cost that the innermost of these spans reports, since it is nearest to the provider."""
    for node in reversed(reports):
        span = node.span
        if COST_KEYS.isdisjoint(span.attributes):
            continue
        if (cost := reported_cost(span.attributes, span.scope.name)) is not None:
            return cost
    return None


def _charge(reports: list[Node], models: list[str], reported: float | None) -> Charge:
    span, content = reports[0].span, reports[0].content
    provider, tier, hour_writes = "", "", 0
    for node in reports:
        attributes = node.span.attributes
        models += model_names(attributes)
        provider = provider_name(attributes) or provider
        if not attributes.keys().isdisjoint(RATE_KEYS):
            tier = service_tier(attributes) or tier
            if (content and content.cache_write_tokens) or (models and "claude" in models[-1]):
                hour_writes = hour_cache_writes(attributes) or hour_writes
    if content is None:
        return Charge(span.span_id, span.start_ns, reported=reported)
    return Charge(
        span.span_id,
        span.start_ns,
        _distinct(*models),
        provider,
        content.input_tokens,
        content.output_tokens,
        content.cache_read_tokens,
        max(content.cache_write_tokens, hour_writes),
        reported,
        True,
        tier,
        hour_writes,
    )


@lru_cache(maxsize=256)
def _distinct(*names: str) -> tuple[str, ...]:
    """Drop repeated names. The result is cached so that a run's charges share it."""
    return tuple(dict.fromkeys(names))


def _of_call(reports: list[Node], reported: float | None) -> Charge:
    node = reports[0]
    identity = node.identity
    assert identity
    is_named_after_model = not identity.explicit and identity.name != node.span.name
    charge = _charge(reports, [identity.name] if is_named_after_model else [], reported)
    if reported is not None or not _lacks_tokens(charge):
        return charge
    if identity.role != "llm":
        return replace(charge, output_tokens=0, counts=charge.input_tokens is not None)
    if node.error() is None:
        return charge
    if charge.input_tokens is None and charge.output_tokens is None:
        return replace(charge, counts=False)
    return replace(charge, input_tokens=charge.input_tokens or 0, output_tokens=charge.output_tokens or 0)


def _lacks_tokens(charge: Charge) -> bool:
    return charge.input_tokens is None or charge.output_tokens is None
