"""Kill two analyzers and their workers at random moments under load, and check that they kept their word.

    python scripts/crash_test.py --kills 1000
    python scripts/crash_test.py --kills 1000 --postgres --restarts 50

Senders export mingled runs over HTTP and gRPC, each batch to either analyzer, and resend to the other what
was not acknowledged. With --postgres the store is in a throwaway server of Debian's PostgreSQL, with fsync
on, which is restarted under load too: in turn as for maintenance, and as after a crash.

At the end, the analyzers must derive all that is pending, and the store must hold the spans and runs of a
plain import. Exits with 1 otherwise. It needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from random import Random

import pytest

# The runs are those of the benchmarks, and the database server is that of the tests.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
# Else gRPC starts its threads again in the fork that is to become pg_ctl, which can crash that.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

from crashes import checks
from crashes.analyzers import ACTIVITIES, Analyzer, analyzers
from crashes.senders import Senders
from crashes.traffic import Traffic

from dprov_analyzer import open_store
from dprov_analyzer.store.protocol import TraceStore
from tests.postgres import Server, own_server

# Load comes in bursts, so that the work for one kill is the same on any machine.
BATCHES_PER_BURST = 6
# So many kills are followed by another while the analyzer starts.
KILLED_AGAIN = 0.05
STARTING = "starting"
WORKER, BOTH = "a worker", "a server with its workers"
TARGETS = WORKER, "a server alone", BOTH
# Kills at random would seldom meet a job, since most of the time goes into starting again.
AIMED_AT_A_JOB = 0.5
PATIENCE_SECONDS = 120
REPORT_SECONDS = 60


class Faults:
    def __init__(self, pair: Sequence[Analyzer], senders: Senders, traffic: Traffic, seed: int) -> None:
        self._pair, self._senders, self._traffic, self._chance = pair, senders, traffic, Random(seed)
        self.killed: Counter[str] = Counter()
        self.killed_in: Counter[str] = Counter()
        # Both follow the machine's pace.
        self._seconds_per_batch = self._seconds_to_start = 0.02

    @property
    def kills(self) -> int:
        return self.killed.total()

    def kill(self, at_most: int) -> None:
        victim = self._chance.choice(self._pair)
        self._load_until_a_random_moment()
        target = self._chance.choice(TARGETS)
        if target == WORKER or self._chance.random() < AIMED_AT_A_JOB:
            victim.wait_for_a_job(1.0)
            time.sleep(self._chance.uniform(0, self._seconds_per_batch))
        activities = victim.kill_worker() if target == WORKER else victim.kill(with_workers=target == BOTH)
        if activities is not None:
            self.killed[target] += 1
            self.killed_in.update(activities)
        if target == WORKER:
            self._senders.wait()
            return
        if at_most > 1 and self._chance.random() < KILLED_AGAIN:
            victim.start()
            time.sleep(self._chance.uniform(0, self._seconds_to_start))
            self.killed_in.update([STARTING, *victim.kill()])
            self.killed[BOTH] += 1
        began = time.monotonic()
        victim.start()
        victim.wait_until_ready()
        self._seconds_to_start = time.monotonic() - began
        self._senders.wait()

    def restart(self, server: Server, mode: str) -> None:
        """Restart the database under load. Both analyzers must then take spans again without a restart."""
        # More, since stopping the server takes longer than a kill does.
        self._load_until_a_random_moment(bursts=2)
        server.stop(mode)
        self._burst()
        server.start()
        self._senders.wait()
        before, deadline = self._senders.taken_by.copy(), time.monotonic() + PATIENCE_SECONDS
        while len(self._senders.taken_by - before) < len(self._pair):
            if time.monotonic() > deadline:
                sys.exit("An analyzer did not recover from a restart of PostgreSQL.")
            self._burst()
            self._senders.wait()

    def _burst(self, times: int = 1) -> None:
        for request in list(islice(self._traffic.requests, times * BATCHES_PER_BURST)):
            self._senders.give(request)

    def _load_until_a_random_moment(self, bursts: int = 1) -> None:
        self._burst(bursts)
        began, answered = time.monotonic(), self._chance.randint(1, BATCHES_PER_BURST // 2)
        self._senders.wait(until_left=bursts * BATCHES_PER_BURST - answered)
        self._seconds_per_batch += ((time.monotonic() - began) / answered - self._seconds_per_batch) / 10
        time.sleep(self._chance.uniform(0, self._seconds_per_batch))


def crash_test(folder: Path, server: Server | None, kills: int, restarts: int, seed: int) -> bool:
    db = server.url if server else str(folder / "runs.db")
    traffic = Traffic(folder / "traces", seed)
    with analyzers(2, db, folder) as pair, Senders(pair, seed) as senders:
        # At once, on a store that is yet to be made.
        for analyzer in pair:
            analyzer.start()
        for analyzer in pair:
            analyzer.wait_until_ready()
        faults, modes, restarted = Faults(pair, senders, traffic, seed), cycle(("fast", "immediate")), 0
        report_due = time.monotonic() + REPORT_SECONDS
        while faults.kills < kills or restarted < restarts:
            if server and restarted < restarts and (restarted + 1) * kills <= faults.kills * (restarts + 1):
                faults.restart(server, next(modes))
                restarted += 1
            else:
                faults.kill(at_most=kills - faults.kills)
            if time.monotonic() > report_due:
                report_due += REPORT_SECONDS
                print(f"{faults.kills:,} kills so far", file=sys.stderr)
        for request in traffic.rest():
            senders.give(request)
        senders.wait()
        with open_store(db, create=False) as store:
            _wait_until_derived(store)
        for analyzer in pair:
            analyzer.kill()
    print(f"{kills:,} kills" + (f" and {restarts:,} restarts of PostgreSQL" if server else ""))
    for target in TARGETS:
        print(f"  {faults.killed[target]:,} of {target}")
    for activity in (*ACTIVITIES, STARTING):
        print(f"  {faults.killed_in[activity]:,} in the middle of {activity}")
    print(f"{traffic.spans:,} spans acknowledged in {senders.given:,} batches, {senders.resent:,} resent")
    return _check(db, folder, traffic)


def _wait_until_derived(store: TraceStore) -> None:
    """Wait until the live analyzers have derived what the dead ones left. Counting derives nothing."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while pending := store.stats().pending_traces:
        if time.monotonic() > deadline:
            sys.exit(f"The analyzers left {pending:,} traces pending.")
        time.sleep(0.25)


def _check(db: str, folder: Path, traffic: Traffic) -> bool:
    plain = folder / "imported.db"
    command = [sys.executable, "-m", "dprov_analyzer", "import", traffic.folder, "--db", plain]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    with open_store(db, create=False) as crashed, open_store(plain, create=False) as imported:
        held = imported.stats()
        if held.spans != traffic.spans:
            sys.exit(f"The import has {held.spans:,} spans.")
        found, same = checks.differences(crashed, imported), checks.same_aggregates(crashed, imported)
    integrity = checks.integrity(db)
    print(
        f"Against an import of {held.runs:,} runs with {held.anomalies:,} anomalies: "
        f"{found.lost:,} spans lost, {found.doubled:,} doubled, {found.wrong_runs:,} runs wrong, "
        f"totals {'equal' if same else 'differ'}, integrity {integrity}"
    )
    return not any(found) and same and integrity == "ok"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    parser.add_argument("--restarts", type=int, help="of PostgreSQL; by default one for 20 kills")
    parser.add_argument("--seed", type=int, default=1, help="timing varies all the same")
    arguments = parser.parse_args()
    if arguments.restarts and not arguments.postgres:
        parser.error("--restarts needs --postgres")
    restarts = arguments.kills // 20 if arguments.restarts is None else arguments.restarts
    # A token or a store of the caller's is not for these analyzers.
    for name in [name for name in os.environ if name.startswith(("DPROV_", "OTEL_"))]:
        del os.environ[name]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        try:
            server = stack.enter_context(own_server()) if arguments.postgres else None
        except pytest.skip.Exception as missing:
            parser.error(str(missing))
        is_sound = crash_test(folder, server, arguments.kills, restarts if server else 0, arguments.seed)
    sys.exit(0 if is_sound else 1)


if __name__ == "__main__":
    main()
