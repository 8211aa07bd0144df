"""How an action's filters, options, scope and flags differ from those of the goldens."""

from collections.abc import Iterator

from dprov_analyzer.features.arguments.actions import FILTERS, FLAGS, OPTIONS, SCOPE
from dprov_analyzer.features.arguments.comparing import FieldCheck
from dprov_analyzer.features.model import Difference, Proof


class ActionFieldCheck(FieldCheck):
    """Compares one field of an action. `actions.py` says how each part is compared."""

    @property
    def tells_calls_apart(self) -> bool:
        return bool(self._known) and self.field.partition(".")[0] not in (SCOPE, FLAGS)

    def _differences(self) -> Iterator[Difference]:
        part = self.field.partition(".")[0]
        if part == FILTERS:
            yield from self._lost_part("no longer filters by {}", "filters by another {}")
            yield from self._widened_filter()
        elif part == OPTIONS and not self._is_wording:
            yield from self._lost_part("no longer has the option {}", "gets another value for {}")
        elif part == SCOPE:
            yield from self._other_scope()
        elif part == FLAGS:
            milder = ("--force-with-lease",) if any(leaf.value == "--force" for leaf in self._known) else ()
            yield from self._new_values("gets the new flag", milder)
        else:
            yield from super()._differences()

    @property
    def _name(self) -> str:
        """The field of an action without the part that it is in: `id` for `where.id`."""
        return self.field.partition(".")[2] or self.field

    def _lost_part(self, gone: str, changed: str) -> Iterator[Difference]:
        """Find a filter or an option that all goldens have, and that is gone or has another value."""
        new = self._not_among(self._now.leaves, self._known)
        lost = self._not_among(self._shared(), self._now.leaves)
        if lost and new:
            call = next(call for call, leaves in self._now.given if new[0] in leaves)
            yield self.report(call, self.changes(lost, new), changed.format(self._name))
        elif (lacking := self._now.lacking()) and (lost or self._is_needed_by_all_calls()):
            # Models add `IS NOT NULL` to a read, or leave it out, as they please.
            is_habit = not self._is_effect and self.field.endswith("!=") and self._known[0].value == "null"
            changes, proof = self.changes(lost or self._known[:1], []), Proof.REPEATED if is_habit else None
            yield self.report(lacking, changes, gone.format(self._name), proof=proof)
        elif lost:
            yield self.report(self._call, self.changes(lost, []), changed.format(self._name))

    def _is_needed_by_all_calls(self) -> bool:
        """Whether a call that lacks the field has lost it. An extra call that only reads has not."""
        fewest = min(sum(not call.is_again for call, _ in values.given) for values in self._goldens)
        if not fewest or not self._now.given:
            return bool(fewest)
        is_in_every_call = not any(values.lacking() for values in self._goldens)
        return is_in_every_call and (self._is_effect or len(self._now.given) < fewest)

    def _widened_filter(self) -> Iterator[Difference]:
        """Find `id IN (7, 8)` where all goldens have `id = 7`."""
        if not self._known or not self.is_agreed:
            return
        known = set(self.tokens_of(self._known))
        if any(known == set(self.tokens_of(leaves)) for _, leaves in self._now.given) and not self._is_effect:
            return
        for call, leaves in self._now.given:
            new = [leaf for leaf in leaves if self._tokens.of(leaf) not in known]
            if 0 < len(new) < len(leaves):
                yield self.report(call, self.changes([], new), f"filters by a further {self._name}")

    def _other_scope(self) -> Iterator[Difference]:
        known = set(self.tokens_of(self._known))
        for call, leaves in self._now.given if known and not self._varies_freely else ():
            if known.isdisjoint(self.tokens_of(leaves)):
                changes = self.changes(self._known[:1], leaves)
                yield self.report(call, changes, f"acts on another {self._name}")
