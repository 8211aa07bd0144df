"""Questions about runs: one tree, written in Python, as JSON or as text."""

from dprov_analyzer.query.builder import QueryLike, TraceQueryDSL, as_query
from dprov_analyzer.query.evaluate import matches, matching_steps
from dprov_analyzer.query.hints import query_hints
from dprov_analyzer.query.nodes import ArgumentTest, Glob, Node, StepPattern
from dprov_analyzer.query.wire import from_wire, to_wire
from dprov_analyzer.query.writing import to_text

__all__ = [
    "ArgumentTest",
    "Glob",
    "Node",
    "QueryLike",
    "StepPattern",
    "TraceQueryDSL",
    "as_query",
    "from_wire",
    "matches",
    "matching_steps",
    "query_hints",
    "to_text",
    "to_wire",
]
