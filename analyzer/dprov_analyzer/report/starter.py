"""The settings file that `dprov init` writes, and its summary."""

from collections.abc import Iterator

from dprov_analyzer.baseline.file.text import toml_key, toml_value
from dprov_analyzer.gate.starter.proposals import Proposals, Tool
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.stats.sequential import DEFAULT_MAX_RERUNS

_TOP = f"""
# The lowest severity that fails the gate.
# fail_on = "medium"

# How often a suspect test case may be run again. Set it if one command loops over all the cases.
# max_reruns = {DEFAULT_MAX_RERUNS}

# Keep facts, one answer and the prompt in baselines as text, so that reviewers can read them."""
_BUDGETS = """
# How far the suite's mean may rise over the goldens' mean, and one case over its largest golden.
[budgets]"""
_OTHER_BUDGETS = """# cost = "30%"
# Time depends on the machine. The error rate is in points.
# duration = "100%"
# error_rate = "5%"

# An effect changes something outside the agent, so an extra call or another argument changes the outcome.
# Each line below says how a tool is taken. To correct one, or to compare its wording too, write such as:
# [steps.issue_refund]
# state_changing = true
# ignore_arguments = ["reason"]
#"""
_RULES = """
# A rule fails the gate at once, whatever the noise. Keep those that must always hold."""
_SOME_RULE = """
# [[rules]]
# type = "required_order"
# step = "issue_refund"
# preceded_by = "verify_identity\""""


def starter_text(proposals: Proposals) -> str:
    return "\n".join(_lines(proposals)) + "\n"


def _lines(proposals: Proposals) -> Iterator[str]:
    yield f"# Settings for dprov, proposed by `dprov init` from {_seen(proposals)}. Edit them as you like."
    yield _TOP
    if proposals.recordings:
        yield printable(f"# The recordings in {proposals.recordings} hold that text already.")
    yield from _setting("" if proposals.recordings else "no recordings were found", "baseline_text = true")
    yield _BUDGETS
    yield from _setting(proposals.tokens.doubt, f'tokens = "{proposals.tokens.percent}%"')
    yield _OTHER_BUDGETS
    for tool in proposals.tools:
        yield printable(f"# {toml_key(tool.pattern)}: {_tool_note(tool)}")
    yield _RULES
    for order in proposals.orders:
        yield f"\n# Kept by every run that takes the step ({order.runs:,})."
        names = (f"{key} = {toml_value(getattr(order.rule, key))}" for key in ("step", "preceded_by"))
        yield from _setting(order.doubt, "[[rules]]", 'type = "required_order"', *names)
    if not proposals.orders:
        yield _SOME_RULE


def _tool_note(tool: Tool) -> str:
    if tool.is_unused:
        return "offered to the model, but no run calls it"
    if tool.has_actions:
        return "judged by its commands or SQL"
    return f"an effect, by {tool.evidence}" if tool.evidence else "no effect"


def _setting(doubt: str, *lines: str) -> list[str]:
    return [f"# Left off: {printable(doubt)}.", *(f"# {line}" for line in lines)] if doubt else list(lines)


def _seen(proposals: Proposals) -> str:
    if not proposals.runs:
        return "no runs"
    return f"{counted(proposals.runs, 'run')} of {counted(proposals.cases, 'case')}"


def starter_summary(proposals: Proposals, file: str) -> Iterator[str]:
    yield f"Wrote {file} from {_seen(proposals)}"
    if not proposals.runs:
        yield "All of it is commented out. For settings that fit your agent, delete it, record some runs with"
        yield "`dprov run --label main --repeat 5 -- COMMAND`, and run `dprov init` again."
        return
    lists = {
        "effects": [tool for tool in proposals.tools if tool.evidence],
        "other tools": [tool for tool in proposals.tools if not (tool.evidence or tool.is_unused)],
        "never called": [tool for tool in proposals.tools if tool.is_unused],
    }
    for title, tools in lists.items():
        if tools:
            yield printable(f"  {title:<13}  {', '.join(tool.pattern for tool in tools)}")
    for rule in (order.rule for order in proposals.orders if not order.doubt):
        yield printable(f"  rule           {rule.preceded_by} before {rule.step}")
    if proposals.recordings:
        yield printable(f"  baseline_text  on, since {proposals.recordings} holds that text already")
    if not proposals.tokens.doubt:
        yield f"  budget         tokens +{proposals.tokens.percent}%"
    yield "These are guesses, so read the file. What the runs do not support is commented out."
