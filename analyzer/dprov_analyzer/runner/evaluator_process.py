"""The process in which an evaluator's Python function runs, so that it can be stopped if it hangs.

It behaves like an evaluator that is a command: JSON comes in on stdin, and JSON goes out on stdout.
"""

import inspect
import json
import os
import sys
from collections.abc import Awaitable
from importlib import import_module
from operator import attrgetter
from typing import Any


def main(function: str) -> None:
    given = json.loads(sys.stdin.buffer.read())
    # Whatever the user's code prints goes to stderr.
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)
        result = _load(function)(given["row"], given["run"], given["goldens"])
        if inspect.isawaitable(result):
            import asyncio

            result = asyncio.run(_awaited(result))
        json.dump(_as_json(result), output, default=str)


def _load(function: str) -> Any:
    module, _, name = function.rpartition(":")
    folder = ""
    if module.endswith(".py"):
        folder, module = os.path.split(module.removesuffix(".py"))
    sys.path[:0] = [os.path.abspath(folder), os.getcwd()]
    return attrgetter(name)(import_module(module))


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def _as_json(result: Any) -> Any:
    """Turn an evaluator's result into JSON. It may be a pair, or an object with a `score`."""
    if hasattr(result, "score"):
        if error := getattr(result, "error", None):
            raise RuntimeError(error)
        metadata = getattr(result, "metadata", None)
        rationale = metadata.get("rationale") if isinstance(metadata, dict) else None
        result = result.score, getattr(result, "reason", None) or rationale
    if isinstance(result, tuple) and len(result) == 2:
        result = {"score": result[0], "reason": result[1]}
    fields = result if isinstance(result, dict) else {"score": result}
    # NumPy's numbers are no JSON.
    return {key: float(value) if hasattr(value, "__float__") else value for key, value in fields.items()}


if __name__ == "__main__":
    main(sys.argv[1])
