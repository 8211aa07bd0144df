"""Anomaly rules: what is wrong with one run, with no golden to compare it to."""

from dprov_analyzer.rules.parse import parse_rules
from dprov_analyzer.rules.rule import Rule
from dprov_analyzer.rules.ruleset import UNCHECKED, Outcome, RuleSet

__all__ = ["UNCHECKED", "Outcome", "Rule", "RuleSet", "parse_rules"]
