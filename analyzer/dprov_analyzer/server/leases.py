"""Which of the analyzers on one store does a job that should be done only once."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress

from dprov_analyzer.errors import StoreError
from dprov_analyzer.store.outbox import NewRow, Outbox

RENEW_EVERY_SECONDS = 4.0
# After this long, another analyzer takes over the jobs of one that was killed.
_LEASE_SECONDS = 15.0


class Lease:
    """The right to do one job. Another thread renews it, so that it outlasts a job that takes long."""

    def __init__(self, outbox: Outbox, job: str) -> None:
        self.outbox = outbox
        self._job = job
        self._holder = uuid.uuid4().hex
        self._held: bool | None = None

    def is_held(self) -> bool:
        if self._held is None:
            self.renew()
        return bool(self._held)

    def renew(self) -> None:
        try:
            self._held = self.outbox.hold(self._job, self._holder, _LEASE_SECONDS)
        except StoreError:
            # A full disk takes no lease, and is when pruning matters most. The job reports the error.
            self._held = self._held is not False

    def release(self) -> None:
        if self._held:
            with suppress(StoreError):
                self.outbox.release(self._job, self._holder)

    def commit(
        self,
        *,
        add: Sequence[NewRow] = (),
        remove: Sequence[int] = (),
        state: Mapping[str, bytes | None] | None = None,
    ) -> bool:
        """Change the outbox. Returns False, and changes nothing, if another analyzer has taken the job."""
        self._held = done = self.outbox.commit(self._job, self._holder, add=add, remove=remove, state=state)
        return done
