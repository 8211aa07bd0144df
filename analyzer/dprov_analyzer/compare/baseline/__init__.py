"""What the goldens of one context agree on, and how a candidate departs from it."""

from dprov_analyzer.compare.baseline.model import Baseline

__all__ = ["Baseline"]
