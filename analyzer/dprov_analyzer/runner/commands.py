"""The gate's advice, worded as the user's own `dprov run` command line."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from secrets import token_hex

from dprov_analyzer.gate.advice import Action, Advice, Commands, command
from dprov_analyzer.settings import DEFAULT_GOLDENS
from dprov_otel.privacy import Privacy, Redactor

_STORE = ("--db", "--config")
_RECORDING = (
    "--cases",
    "--case",
    "--loop",
    "--script",
    "--jobs",
    "--case-timeout",
    "--context",
    "--wait",
    "--record",
    *_STORE,
)
# A CI job's paths and endpoints are of no use where its advice is pasted.
_REPORTS = ("--json", "--html", "--markdown", "--junit", "--publish")


@dataclass(frozen=True)
class RunCommands(Commands):
    # Each option that was typed, with its words: {"--jobs": ["--jobs", "4"]}.
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)
    program: Sequence[str] = ()
    # Where the baseline files are, if the goldens are nothing else.
    folder: str = ""
    # The reader of a CI log does not have its store, and a label in use would bring older runs along.
    label: str = field(default_factory=lambda: f"golden-{token_hex(3)}")

    def of(self, advice: Advice) -> str:
        match advice.action:
            case Action.ACCEPT | Action.RECORD_GOLDENS if "--accept" in self.options:
                return ""
            case Action.ACCEPT_ROUTES if "--accept" in self.options or "--accept-routes" in self.options:
                return ""
            case Action.ACCEPT_ROUTES:
                return self._run(self._without("--on-miss", "--only"), "--accept-routes")
            case Action.ONLY_OUTCOMES:
                return self._run(self._without("--only"), "--only", "outcomes")
            case Action.ACCEPT if self.folder:
                return self._run(self._without("--on-miss", "--accept-routes"), "--accept")
            case Action.ACCEPT | Action.RECORD_GOLDENS:
                repeat = str(max(advice.runs, DEFAULT_GOLDENS))
                record = self._run(self._words(_RECORDING), "--label", self.label, "--repeat", repeat)
                out = ("--out", self.folder or "baselines")
                learn = command("dprov", "baseline", f"label:{self.label}", *out, *self._words(_STORE))
                return f"{record} and then {learn}"
            case Action.SETTLE:
                return self._run(self._without("--confirm", "--max-reruns"), "--max-reruns", str(advice.runs))
            case Action.GO_LIVE if "--on-miss" in self.options and "live" in self.options["--on-miss"]:
                return ""
            case Action.GO_LIVE:
                return self._run(self._without("--on-miss"), "--on-miss", "live")
            case Action.SEE_VARIATION:
                return command("dprov", "stability", *self.golden, *self._words(_STORE))
        return super().of(advice)

    def _words(self, names: Iterable[str]) -> list[str]:
        return [word for name in names for word in self.options.get(name, ())]

    def _without(self, *names: str) -> list[str]:
        return self._words(name for name in self.options if name not in (*names, *_REPORTS))

    def _run(self, options: Sequence[str], *more: str) -> str:
        # Advice ends up in pull requests.
        redactor = Redactor(Privacy())
        return command("dprov", "run", *options, *more, "--", *map(redactor.redact, self.program))
