"""The facts that all the goldens' answers state, as a baseline keeps them."""

from msgspec import Struct

from dprov_analyzer.features.digests import Hidden


class Facts(Struct, frozen=True, omit_defaults=True):
    """Every golden holds the same facts, and only `differs` is its own."""

    # The answer itself. Of each group, such as the words of a name, an answer has to state one.
    main: tuple[tuple[Hidden, ...], ...] = ()
    # Facts that may be left out but not replaced, by their unit.
    details: dict[str, tuple[Hidden, ...]] = {}
    # The identifiers in a list that was asked for. None may be left out, and none of their series added.
    listed: tuple[Hidden, ...] = ()
    series: Hidden | None = None
    # Each yes, no, label or negated word, and then words that they do not negate.
    says: tuple[Hidden, ...] = ()
    words: tuple[Hidden, ...] = ()
    # The whole answer, if it is only a label.
    label: Hidden | None = None
    # No golden says that it could not do the job, which matters where there are no main facts.
    able: bool = False
    # They share no main fact, as with live data, but each gives something that one of its tools returned.
    cites: bool = False
    # Of JSON, as in `Structure`. The last column comes last, since it tends to hold what was asked for.
    keys: tuple[Hidden, ...] = ()
    labels: tuple[Hidden, ...] = ()
    fields: tuple[Hidden, ...] = ()
    columns: tuple[Hidden, ...] = ()
    rows: Hidden | None = None
    # From a file of version 2, which does not tell facts from asides. An answer has to state them all.
    required: tuple[Hidden, ...] = ()
    # Each golden's run supports all numbers, identifiers and addresses in its answer.
    supported: bool = False
    # They have no tool results and state no numbers, so a model may add some from what it knows.
    recalls: bool = False
    # A part of each golden's answer was redacted or cut.
    gaps: bool = False
    # How one golden differs from the others, by which the gate measures noise.
    differs: tuple[str, ...] = ()

    @property
    def is_checkable(self) -> bool:
        """Whether a wrong answer of the right form could be told from the goldens'."""
        in_prose = self.main or self.says or self.label or self.cites or self.required
        return bool(in_prose or self.labels or self.fields or self.columns)
