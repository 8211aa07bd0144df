"""The features of a run's answer: what is wrong with its form, how it speaks, and what it states."""

from typing import Final

from dprov_analyzer.features.answers.content import CONTENT
from dprov_analyzer.features.answers.form import FORM
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.features.answers.manner import MANNER

__all__ = ["ANSWER", "FEATURES"]

FEATURES: Final = (FORM, MANNER, CONTENT)
