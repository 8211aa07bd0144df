"""What all executions of the agent's command share."""

import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from dprov_analyzer.gate.refs import Side
from dprov_analyzer.otlp import values
from dprov_analyzer.runner.evaluators import Evaluators
from dprov_analyzer.runner.options import RunOptions
from dprov_analyzer.runner.process import Processes
from dprov_analyzer.runner.recorder import Recorder
from dprov_analyzer.settings import Settings
from dprov_otel.case_files.model import Case
from dprov_otel.vocabulary import CONTEXT_ID, INVOCATION_ID, LABEL


class Job:
    """The store, the recordings, the evaluators and the child processes of one `dprov run`."""

    def __init__(
        self,
        options: RunOptions,
        settings: Settings,
        cases: Sequence[Case],
        golden: Side | None,
        warn: Callable[[str], None],
    ) -> None:
        self.options, self.settings, self.warn = options, settings, warn
        self.is_gated = golden is not None
        names = {CONTEXT_ID: options.context, LABEL: options.label, INVOCATION_ID: secrets.token_hex(8)}
        # Resource attributes for every span.
        self.tags = {key: values.text(name) for key, name in names.items() if name}
        self.processes = Processes()
        with ExitStack() as stack:
            self.traffic = None
            if options.record or options.playback:
                from dprov_analyzer.recording.traffic import Traffic

                self.traffic = Traffic(
                    os.environ,
                    settings.recording,
                    playback=options.playback,
                    record=options.record or (options.playback if options.accept else None),
                    goes_live=options.accept or options.on_miss == "live",
                )
                stack.callback(self.traffic.close)
            self.recorder = Recorder(options.db, settings.rules, settings.prices)
            stack.callback(self.recorder.close)
            self.evaluators = Evaluators(settings.evaluators, cases, golden, self.traffic, self.processes)
            self._opened = stack.pop_all()

    def close(self) -> None:
        self._opened.close()
