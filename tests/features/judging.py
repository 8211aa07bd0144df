"""Judge runs by the features on results and requests."""

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features import requests, results
from dprov_analyzer.features.model import Cell
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.runs.conversations import conversations


def findings(goldens, *candidate):
    """The messages for one candidate, which may be the runs of a conversation."""
    goldens = conversations(goldens)
    (run,) = conversations(candidate, like=goldens)
    reading, messages = Reading(run, Policy()), []
    for feature in (*results.FEATURES, *requests.FEATURES):
        rows, row = [feature.read(Reading(golden, Policy())) for golden in goldens], feature.read(reading)
        for subject in dict.fromkeys(key for values in (*rows, row) for key in values):
            known = [value for values in rows if (value := values.get(subject, feature.absent)) is not None]
            known = list(filter(None, feature.condense(known))) if known and feature.condense else known
            if known and (value := row.get(subject, feature.absent)) is not None:
                differences = feature.compare(Cell(subject, value, known, reading=reading))
                messages += [difference.message for difference in differences]
    return messages
