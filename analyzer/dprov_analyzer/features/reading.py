"""A run as the families read it."""

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.runs.model import Run


class Reading:
    def __init__(self, run: Run, policy: Policy) -> None:
        self.run, self.policy = run, policy
