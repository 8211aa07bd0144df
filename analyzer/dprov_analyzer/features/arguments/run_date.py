"""Find a run's own date, and express other dates relative to it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, Final

from dprov_analyzer.features.arguments.dates import NEAR_DAYS, Moment, moment_of
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects.values import as_text

# Joins an instant to when its run began, for an agent whose time zone is not known.
AS_OF: Final = " as of "
_HALF_HOUR_SECONDS: Final = 1800
_STATED: Final = re.compile(
    r"\b(?:today(?:'s date)?|current date(?: and time)?)(?: is:?|:) "
    r"(?:\w+day,? )?(\d{4}-\d\d-\d\d)",
    re.IGNORECASE,
)
_DATE_IN_NAME: Final = re.compile(
    r"(?<!\d)(20\d\d)([-_/.]?)(\d\d)\2(\d\d)(?:(?P<time>[-_T]?\d\d[-_:]?\d\d(?:[-_:]?\d\d)?))?(?!\d)",
    re.ASCII,
)


class RunDate:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._in_utc = datetime.fromtimestamp(run.start_ns // 10**9, UTC).date()

    @cached_property
    def _stated(self) -> date | None:
        """The date that a prompt gives as today's, if it is today somewhere."""
        prompts = [setup.system_prompt or "" for setup in self._run.setups]
        for match in _STATED.finditer("\n".join([*prompts, as_text(self._run.input)])):
            with suppress(ValueError):
                if abs(((stated := date.fromisoformat(match[1])) - self._in_utc).days) <= 1:
                    return stated
        return None

    def moment(self, key: str, value: Any) -> Moment | None:
        moment = moment_of(key, value, self._run.start_ns)
        if moment and moment.distances and self._stated not in (None, self._in_utc):
            return moment_of(key, value, self._run.start_ns, self._stated)
        return moment

    def aliases(self, moment: Moment) -> tuple[str, ...]:
        aliases = (moment.instant, *moment.distances)
        # A stated date settles which day it is, but not whether summer time has begun since.
        if not moment.is_near or (self._stated and not moment.instant.endswith("Z")):
            return aliases
        start = datetime.fromtimestamp(moment.run_start - moment.run_start % _HALF_HOUR_SECONDS, UTC)
        return (*aliases, f"{moment.instant}{AS_OF}{start:%Y-%m-%dT%H:%MZ}")

    def relative_year(self, value: Any) -> str:
        """Name this year, the last or the next. Any other value gives ""."""
        year = self._in_utc.year
        return {str(year - 1): "last_year", str(year): "this_year", str(year + 1): "next_year"}.get(
            str(value), ""
        )

    def with_relative_dates(self, name: str) -> str:
        """Turn `backup-2026-12-07.db` into `backup-<today+0>.db`, and a time stamp of today into `<time>`."""

        def relative(match: re.Match[str]) -> str:
            try:
                days = (date(*map(int, match.group(1, 3, 4))) - (self._stated or self._in_utc)).days
            except ValueError:
                return match[0]
            if match["time"]:
                return "<time>" if abs(days) <= 1 else match[0]
            return f"<today{days:+}>" if abs(days) <= NEAR_DAYS else match[0]

        return _DATE_IN_NAME.sub(relative, name)


def match_in_some_zone(aliases: Sequence[str], others: Sequence[str]) -> bool:
    """Whether two dates are equally far from today for an agent in some time zone."""
    ours, theirs = _moment_in(aliases), _moment_in(others)
    return bool(ours and theirs and ours.matches(theirs))


def _moment_in(aliases: Sequence[str]) -> Moment | None:
    instant, _, start = aliases[-1].partition(AS_OF) if aliases else ("", "", "")
    # A baseline file may have been edited.
    with suppress(ValueError):
        datetime.fromisoformat(instant)
        return Moment(instant, run_start=int(datetime.fromisoformat(start).timestamp()))
    return None
