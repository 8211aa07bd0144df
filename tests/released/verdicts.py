"""The verdicts on the framework pairs and on seeded suites, as rows. Run as a module, it saves them."""

from collections import Counter, defaultdict
from pathlib import Path
from random import Random

from benchmarks.trials.data import NEW_TOOL, run_of
from benchmarks.trials.suites import FAULTS, Design, sample_suites
from benchmarks.trials.synthetic import Agent
from dprov_analyzer import judge
from tests.frameworks import PAIRS, SOURCES, framework_run

HERE = Path(__file__).parent
DESIGNS = (Design(1), Design(2), Design(8), Design(5, 5, 3))


def rows_of(goldens, candidates):
    """Return the verdict, and a row for each kind, step and status of finding. Noise is only counted."""
    result = judge(goldens, candidates)
    counts = Counter((finding.kind, finding.step, str(finding.status)) for finding in result.findings)
    noise = sum(counts.pop(key) for key in list(counts) if key[2] == "noise")
    rows = [
        f"  {kind:<10} {step or '-':<24} {status}" + (f" x{count}" if count > 1 else "")
        for (kind, step, status), count in sorted(counts.items())
    ]
    return (f"  {result.verdict}" + (f", with {noise} within noise" if noise else ""), *rows)


def of_pairs():
    """Frameworks with the same rows share them."""
    for pair in PAIRS:
        sources = defaultdict(list)
        for source in SOURCES:
            golden, candidate = (framework_run(source, pair[side]) for side in ("golden", "candidate"))
            sources[rows_of([golden], [candidate])].append(source)
        for rows, names in sources.items():
            where = "all" if names == SOURCES else " ".join(names)
            yield from (f"{pair['golden']} -> {pair['candidate']}: {where}", *rows)


def of_suites():
    random = Random(0)
    for agent in (Agent(0.03), Agent(0.4)):
        tasks = agent.tasks(seed=0)
        for design in DESIGNS:
            for name, suite in zip(("unchanged", *FAULTS), sample_suites(tasks, design, 0), strict=False):
                trials = [trial for task in suite.candidates for trial in task]
                if fault := FAULTS.get(name):
                    tool = NEW_TOOL if fault.kind == "added" else "tool_0"
                    trials = [
                        fault.apply(trial, tool) if random.random() < fault.rate else trial
                        for trial in trials
                    ]
                goldens = [run_of(trial) for task in suite.goldens for trial in task]
                yield from (f"{agent}; {design}; {name}", *rows_of(goldens, list(map(run_of, trials))))


PARTS = {HERE / "pairs.txt": of_pairs, HERE / "suites.txt": of_suites}

if __name__ == "__main__":
    for path, rows in PARTS.items():
        path.write_text("".join(f"{row}\n" for row in rows()), encoding="utf-8")
