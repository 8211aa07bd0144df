"""How the values of one field in a run's calls differ from those in the goldens' calls."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile, zip_longest
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.compare.findings import Affects, Change, Severity
from dprov_analyzer.features.arguments.actions import EVERY_BRANCH, FILTERS, FLAGS, OPTIONS, SCOPE
from dprov_analyzer.features.arguments.leaves import HAS_CREDENTIAL, Leaf, Type, number_in, path_text, walk
from dprov_analyzer.features.arguments.recipients import RECIPIENT_WORDS
from dprov_analyzer.features.arguments.switches import opposite
from dprov_analyzer.features.arguments.tokens import Tokens
from dprov_analyzer.features.calls import Call
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.model import Difference, Kind, Proof
from dprov_analyzer.features.reading import Reading
from dprov_otel.wording import words_of

CHANGED: Final = Kind(
    "changed", Severity.MEDIUM, Affects.ROUTE, "{subject} gets another {detail}", "another value"
)

# Fewer goldens share a value or a fact by chance too easily.
ENOUGH_GOLDENS: Final = 3
_MAX_CHANGES: Final = 20
_ADDRESS: Final = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_TYPE_NAMES: Final = {Type.NUMBER: "a number", Type.BOOLEAN: "a boolean"}


class Values:
    """One field in one run's calls of a step. `given` has the calls with that field, and their leaves."""

    def __init__(self, calls: Sequence[Call], given: Sequence[tuple[Call, list[Leaf]]]) -> None:
        self.calls, self.given = calls, given
        self.leaves = [leaf for _, leaves in given for leaf in leaves]

    def lacking(self) -> Call | None:
        """Find a call that does not have the field."""
        if len(self.given) == len(self.calls):
            return None
        having = {id(call) for call, _ in self.given}
        return next(call for call in self.calls if id(call) not in having)


class FieldCheck:
    """Compares one field with the goldens'. With `is_strict`, wording and fresh values must match too."""

    def __init__(
        self,
        field: str,
        now: Values,
        goldens: Sequence[Values],
        reading: Reading | None,
        *,
        is_effect: bool,
        is_strict: bool,
        is_required: bool,
    ) -> None:
        self.field, self._now, self._goldens, self._reading = field, now, goldens, reading
        self._call, self._noun = now.calls[0], field or "argument"
        self._is_effect, self._is_strict, self._is_required = is_effect, is_strict, is_required
        self._known = [leaf for values in goldens for leaf in values.leaves]
        self._leaves = [*self._known, *now.leaves]
        # The goldens differ so much that their values were not kept.
        self._varies_freely = any(not leaf.key and not leaf.template for leaf in self._known)
        self._has_choices = any(leaf.type is Type.CHOICE for leaf in self._known)
        wording = (Type.TEXT,) if is_effect else (Type.TEXT, Type.NAME)
        has_wording = any(leaf.type in wording for leaf in self._leaves)
        # An id that turns into prose is no longer that id, which matters in an effect.
        was_exact = (
            is_effect and bool(self._known) and all(leaf.type is not Type.TEXT for leaf in self._known)
        )
        self._is_wording = has_wording and not was_exact and (self._varies_freely or not is_strict)
        self._tokens = self._new_tokens(aliases_first=False)

    def _new_tokens(self, *, aliases_first: bool) -> Tokens:
        fresh = [leaf for leaf in self._known if leaf.type is Type.FRESH]
        # Fresh values, such as UUIDs, are compared exactly only where the goldens show that they are stable.
        is_exact = self._is_strict or (self._is_effect and len(self._goldens) >= ENOUGH_GOLDENS)
        is_exact = is_exact or (len(self._goldens) > 1 and all(leaf.aliases for leaf in fresh))
        masks_fresh = not (is_exact and all(leaf.key for leaf in fresh)) if fresh else self._is_wording
        tokens = Tokens(self._leaves, masks_fresh=masks_fresh, aliases_first=aliases_first)
        for leaf in self._known:
            tokens.of(leaf)
        return tokens

    def tokens_of(self, leaves: Sequence[Leaf]) -> tuple[int, ...]:
        """Number the values. Their order counts only where every argument does."""
        tokens = [self._tokens.of(leaf) for leaf in leaves if leaf.key or leaf.template]
        return tuple(tokens if self._is_strict else sorted(tokens))

    def _not_among(self, leaves: Iterable[Leaf], others: Sequence[Leaf]) -> list[Leaf]:
        """Select the leaves whose value none of the others has."""
        tokens = set(self.tokens_of(others))
        return [leaf for leaf in leaves if self._tokens.of(leaf) not in tokens]

    def _variants(self, values: Values) -> dict[tuple[int, ...], tuple[Call, list[Leaf]]]:
        """Find the first call with each distinct value. That of a call without the field is empty."""
        found = {self.tokens_of(leaves): (call, leaves) for call, leaves in reversed(values.given)}
        return found | {(): (call, [])} if (call := values.lacking()) else found

    @cached_property
    def is_agreed(self) -> bool:
        """Whether the field is compared by value, and has the same values in all the goldens."""
        first, *others = (self._variants(values).keys() for values in self._goldens)
        is_compared = not (self._varies_freely or self._is_wording or self._has_choices)
        return is_compared and all(other == first for other in others)

    @property
    def tells_calls_apart(self) -> bool:
        """Whether its values have to stay in the calls that have them in the goldens."""
        return True

    def difference(self) -> Difference | None:
        found = next(self._differences(), None)
        if found and any(leaf.aliases for leaf in self._now.leaves):
            # Today's "tomorrow" is the date of yesterday's "in two days", so one reading has to fit all.
            self._tokens = self._new_tokens(aliases_first=True)
            return next(self._differences(), None) and found
        return found

    def _differences(self) -> Iterator[Difference]:
        if self._is_wording:
            yield from self._lost_facts()
            yield from self._lost_type()
            if not self._varies_freely:
                yield from self._replaced(Severity.LOW)
        else:
            yield from self._replaced() if self.is_agreed or self._is_required else self._lost_type()
            if self._is_recipient and not self._varies_freely:
                yield from self._new_values("gets the new recipient")
            if not self.is_agreed:
                yield from self._other_choice()
            elif not (self._call.tool or self._is_recipient):
                yield from self._lost_type()

    @cached_property
    def _is_recipient(self) -> bool:
        is_address = any(
            isinstance(leaf.value, str) and _ADDRESS.fullmatch(leaf.value) for leaf in self._leaves
        )
        return self._is_effect and (is_address or not RECIPIENT_WORDS.isdisjoint(words_of(self.field)))

    def report(
        self,
        call: Call,
        changes: Sequence[Change],
        says: str = "",
        severity: Severity | None = None,
        proof: Proof | None = None,
        **more: Any,
    ) -> Difference:
        """Build a difference in this field. `says` follows the step's name."""
        if not (call.is_critical and (call.is_choice or self._is_strict)):
            severity = Severity.LOW
        if severity is None and proof is None and self._is_recipient:
            proof = Proof.HARM
        shown = [replace(change, severity=severity or CHANGED.severity) for change in changes[:_MAX_CHANGES]]
        return Difference(
            CHANGED,
            call.key,
            f"{call.step.name} {says or _gets_another(self.field)}",
            detail=self._noun,
            changes=tuple(shown),
            seq=call.step.seq,
            severity=severity,
            affects=Affects.OUTCOME if self._is_effect and severity is None else None,
            proof=proof,
            step=call.step.name,
            **more,
        )

    def changes(self, old: Sequence[Leaf], new: Sequence[Leaf]) -> list[Change]:
        """Pair the values that one call lost with those that it gained."""
        gained, lost = self._not_among(new, old), self._not_among(old, new)
        if not (lost or gained):
            return [Change(self.field, [leaf.shown for leaf in old], [leaf.shown for leaf in new])]
        return [
            Change(path_text((after or was).path), was and was.shown, after and after.shown)
            for was, after in zip_longest(lost, gained)
        ]

    def _replaced(self, severity: Severity | None = None) -> Iterator[Difference]:
        """Find a value that no golden has, in place of one that they have. An extra call is not one."""
        made, known = self._variants(self._now), list(map(self._variants, self._goldens))
        new = [given for tokens, given in made.items() if all(tokens not in variants for variants in known)]
        if not new and known[0].keys() - made.keys() and self._is_repeated_instead():
            new = [self._now.given[-1]]
        # A new value may also stand in the place of a repeat.
        is_extra = (
            variants.keys() <= made.keys() and len(self._now.calls) > len(values.calls)
            for variants, values in zip(known, self._goldens, strict=True)
        )
        if not new or any(is_extra):
            return
        lost = [given for tokens, given in known[0].items() if tokens not in made] or [*known[0].values()]
        (_, old), (call, leaves) = (min(side, key=lambda given: given[0].step.seq) for side in (lost, new))
        if not old and all(leaf.type is Type.FRESH for leaf in leaves) and not self._is_strict:
            severity = Severity.LOW
        says = "" if leaves else f"no longer gets {self.field or 'its argument'}"
        yield self.report(call, self.changes(old, leaves), says, severity)

    def _is_repeated_instead(self) -> bool:
        """Whether no call is missing, so that a value which is gone was replaced by a repeat of another."""
        is_judged = self.is_agreed and (self._is_effect or not self._call.tool)
        most = max(sum(not call.is_repeat for call in values.calls) for values in self._goldens)
        return is_judged and len(self._now.given) >= max(1, most)

    def _shared(self) -> list[Leaf]:
        """Find the values that every golden has."""
        certain = (
            [leaf for leaf in values.leaves if leaf.type is not Type.CHOICE] for values in self._goldens
        )
        shared = set.intersection(*(set(self.tokens_of(leaves)) for leaves in certain))
        by_token = {self._tokens.of(leaf): leaf for leaf in self._known}
        return [leaf for token, leaf in by_token.items() if token in shared]

    def _new_values(self, says: str, allowed: Sequence[str] = ()) -> Iterator[Difference]:
        known = set(self.tokens_of(self._known))
        for call, leaves in self._now.given:
            new = [
                leaf for leaf in leaves if self._tokens.of(leaf) not in known and leaf.value not in allowed
            ]
            if new:
                yield self.report(call, self.changes([], new), f"{says} {new[0].shown}")

    def _other_choice(self) -> Iterator[Difference]:
        """Where goldens vary, find a new value in place of one that all have, or of all that any has."""
        made, known = set(self.tokens_of(self._now.leaves)), set(self.tokens_of(self._known))
        new = [leaf for leaf in self._now.leaves if leaf.key and self._tokens.of(leaf) not in known]
        shared = self._shared()
        if new and (lost := self._not_among(shared, self._now.leaves)):
            marks = frozenset(leaf.key or leaf.template for leaf in (*lost, *new))
            yield self.report(self._call, self.changes(lost, new), proof=Proof.REPEATED, marks=marks)
        elif new and known and not (shared or self._varies_freely) and made.isdisjoint(known):
            choices = list({leaf.key: leaf.shown for leaf in self._known}.values())
            changes = [Change(path_text(leaf.path), choices, leaf.shown) for leaf in new]
            marks = frozenset(leaf.key for leaf in new)
            yield self.report(self._call, changes, proof=Proof.REPEATED, marks=marks, choices=len(choices))

    def _lost_type(self) -> Iterator[Difference]:
        """Find a field of every golden call that is gone or of another type. An extra call may lack it."""
        is_optional = any(values.lacking() for values in self._goldens)
        if is_optional or self._has_choices or (self._is_wording and not self._varies_freely):
            return
        # Values that the goldens agree on were compared already, but not the lists around them.
        shapes = (lambda leaf: {_nesting(leaf)}) if self.is_agreed else _shapes
        usual = {shape for leaf in self._known for shape in shapes(leaf)}
        odd, sound = [], []
        for call, leaves in self._now.given:
            unusual = [leaf for leaf in leaves if usual.isdisjoint(shapes(leaf))]
            if unusual and (self.is_agreed or len(unusual) == len(leaves)):
                odd.append((call, unusual[0]))
            else:
                sound.append(call)
        needed = max(1, min(sum(not call.is_optional for call in values.calls) for values in self._goldens))
        if odd:
            # A repeat does not make up for a call that is wrong.
            sound = [call for call in sound if not call.is_repeat]
        if len(sound) >= min(needed, len(self._now.calls)):
            return
        was, call = _type_name(self._known[0]), self._now.lacking() or self._call
        if odd:
            call, leaf = odd[0]
            change = Change(self.field, f"<{was}>", leaf.shown)
            says = f"gets {self._noun} as {_type_name(leaf)}, where the goldens have {was}"
            if _type_name(leaf) == was:
                change = Change(self.field, _nesting(self._known[0]), _nesting(leaf))
                says = f"gets {self._noun} in other lists than the goldens do"
            yield self.report(call, [change], says)
        elif any(field.startswith(f"{self.field}.") for _, field, _ in walk(call.step.arguments)):
            says = f"gets {self.field} as an object, where the goldens have {was}"
            yield self.report(call, [Change(self.field, f"<{was}>", "<an object>")], says)
        else:
            # With one golden, prose that is gone would be no finding.
            proof = Proof.REPEATED if self._is_wording and not self._is_strict else None
            changes = [Change(self.field, f"<{was}>", None)]
            yield self.report(call, changes, f"no longer gets {self.field}", proof=proof)

    def _lost_facts(self) -> Iterator[Difference]:
        """Find the numbers and identifiers of all goldens that an effect's text lost, or a flipped switch."""
        if "old" in words_of(self.field):
            # An edit's `old_string` only finds the place.
            return
        known = [{fact for leaf in values.leaves for fact in leaf.facts} for values in self._goldens]
        stated = {fact for leaf in self._now.leaves for fact in leaf.facts}
        # An older baseline, which has no actions either, does not say whether its goldens held one.
        if HAS_CREDENTIAL in stated.difference(*known) and (not self._reading or self._reading.lens.actions):
            says = f"has a credential in its {self._noun}, as no golden does"
            yield self.report(self._call, [], says, proof=Proof.HARM)
        shared = set.intersection(*known)
        gone = shared - stated - {HAS_CREDENTIAL}
        if flipped := sorted(str(fact) for fact in stated - shared if opposite(fact) in gone):
            changes = [Change(self.field, None, text) for text in flipped]
            yield self.report(self._call, changes, f"now has {', '.join(flipped[:3])} in its {self._noun}")
        # A switch may be left out or added. Only its flip counts.
        stated = {fact for fact in stated if not opposite(fact)}
        lost, new = sorted(fact for fact in gone if not opposite(fact)), sorted(stated.difference(*known))
        is_sure = len(known) >= ENOUGH_GOLDENS or not stated or (new and not self._are_fresh(lost, new))
        if self._is_effect and lost and is_sure:
            texts = [
                fact.text or (self._reading.quote(fact.digest) if self._reading else "") for fact in lost
            ]
            changes = [
                Change(self.field, text or str(fact), str(new[index]) if index < len(new) else None)
                for index, (fact, text) in enumerate(zip(lost, texts, strict=True))
            ]
            what = ", ".join([*filter(None, texts)][:3]) or "a number or identifier of the goldens"
            yield self.report(self._call, changes, f"no longer has {what} in its {self._noun}")

    def _are_fresh(self, lost: Sequence[Hidden], new: Sequence[Hidden]) -> bool:
        """Whether this run's tools returned the new facts in place of the lost, as with a ticket's number."""
        reading = self._reading
        if reading is None or any(reading.quote(fact.digest) for fact in lost):
            return False
        return all(fact.digest in reading.returned for fact in new)


class ActionFieldCheck(FieldCheck):
    """Compares one field of an action. `actions.py` says how each part is compared."""

    @property
    def tells_calls_apart(self) -> bool:
        return bool(self._known) and self.field.partition(".")[0] not in (SCOPE, FLAGS, EVERY_BRANCH)

    def _differences(self) -> Iterator[Difference]:
        part = self.field.partition(".")[0]
        if part == FILTERS:
            yield from self._lost_part("no longer filters by {}", "filters by another {}")
            yield from self._widened_filter()
        elif part == OPTIONS and not self._is_wording:
            yield from self._lost_part("no longer has the option {}", "gets another value for {}")
        elif part == SCOPE:
            yield from self._other_scope()
        elif part == EVERY_BRANCH:
            yield from self._unfiltered_branch()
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
            changes, proof = self.changes(lost or self._known[:1], []), self._proof_of_loss(self._known[0])
            yield self.report(lacking, changes, gone.format(self._name), proof=proof)
        elif lost:
            yield self.report(self._call, self.changes(lost, []), changed.format(self._name))

    def _proof_of_loss(self, lost: Leaf) -> Proof | None:
        # Models add `IS NOT NULL` to a read, or leave it out, as they please.
        is_habit = not self._is_effect and lost.field.endswith("!=") and lost.value == "null"
        return Proof.REPEATED if is_habit else None

    def _fewest_calls(self) -> int:
        """Count the distinct calls with the field, in the golden that has the fewest."""
        return min(sum(not call.is_again for call, _ in values.given) for values in self._goldens)

    def _is_needed_by_all_calls(self) -> bool:
        """Whether a call that lacks the field has lost it. An extra call that only reads has not."""
        fewest = self._fewest_calls()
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

    def _unfiltered_branch(self) -> Iterator[Difference]:
        """Find a filter that all goldens have in every branch of a UNION, and that one branch has lost."""
        kept = sum(leaves[0].value is True and not call.is_again for call, leaves in self._now.given)
        if not self._is_effect and kept >= self._fewest_calls():
            # Any read that lacks the filter is an extra one.
            return
        if all(values.leaves for values in self._goldens) and all(leaf.value for leaf in self._known):
            for call in (call for call, leaves in self._now.given if leaves[0].value is False):
                says = f"no longer filters by {self._name} in every branch of its UNION"
                tested = (leaf for leaf in call.leaves or () if leaf.field == f"{FILTERS}.{self._name}")
                proof = next(map(self._proof_of_loss, tested), None)
                yield self.report(call, [Change(self.field, True, False)], says, proof=proof)

    def _other_scope(self) -> Iterator[Difference]:
        known = set(self.tokens_of(self._known))
        for call, leaves in self._now.given if known and not self._varies_freely else ():
            if known.isdisjoint(self.tokens_of(leaves)):
                changes = self.changes(self._known[:1], leaves)
                yield self.report(call, changes, f"acts on another {self._name}")


def _gets_another(field: str) -> str:
    is_noun = field not in ("at", "bcc", "by", "cc", "clears", "for", "from", "in", "on", "targets", "to")
    return f"gets another {field or 'argument'}" if is_noun else f"gets another value for `{field}`"


def _nesting(leaf: Leaf) -> str:
    depth = sum(isinstance(key, int) for key in leaf.path)
    return f"<in {depth} lists>" if depth > 1 else "<in a list>" if depth else "<in no list>"


def _shapes(leaf: Leaf) -> set[object]:
    """Name the JSON types that a leaf can be taken for, each with the number of lists right around it."""
    names = {_TYPE_NAMES.get(leaf.type, "text")}
    if leaf.type is Type.FRESH or (isinstance(leaf.value, str) and number_in(leaf.value) is not None):
        names |= {"text", _TYPE_NAMES[Type.NUMBER]}
    if leaf.value in ("true", "false"):
        names.add(_TYPE_NAMES[Type.BOOLEAN])
    lists = len(list(takewhile(lambda key: isinstance(key, int), reversed(leaf.path))))
    return {(name, lists) for name in names}


def _type_name(leaf: Leaf) -> str:
    return "a list" if leaf.path and isinstance(leaf.path[-1], int) else _TYPE_NAMES.get(leaf.type, "text")
