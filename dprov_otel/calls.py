"""One call of a traced function: its span, its arguments by name, and its result."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from opentelemetry import context, trace

from dprov_otel import recording
from dprov_otel.capture import captured, captured_arguments
from dprov_otel.log import warn_once
from dprov_otel.privacy import REDACTED
from dprov_otel.steps import end_span, start_step
from dprov_otel.vocabulary import STEP_ARGUMENTS, STEP_NAME, STEP_RESULT, STEP_ROLE

# Up to this size a tool's payload is repeated under its GenAI name, for other back ends to show.
_MAX_REPEATED_CHARS = 1_024
_GENAI_NAMES = {STEP_ARGUMENTS: "gen_ai.tool.call.arguments", STEP_RESULT: "gen_ai.tool.call.result"}
_GENAI_OPERATIONS = {
    "tool": ("execute_tool", "gen_ai.tool.name"),
    "agent": ("invoke_agent", "gen_ai.agent.name"),
    "retrieval": ("retrieval", "gen_ai.data_source.id"),
}
NO_RESULT: Any = object()


class Parameters:
    """Binds a call's arguments to names. Unlike `Signature.bind`, it is quick and never raises."""

    def __init__(
        self, function: Callable[..., Any], exclude: Collection[str], redact: Collection[str]
    ) -> None:
        try:
            found = list(inspect.signature(function).parameters.values())
        except ValueError:
            found = list(inspect.signature(lambda *args, **kwargs: None).parameters.values())
        names = [parameter.name for parameter in found]
        unknown = sorted({*exclude, *redact}.difference(names))
        if unknown and not any(parameter.kind is parameter.VAR_KEYWORD for parameter in found):
            # A misspelt name would let the value through.
            raise ValueError(f"@traced cannot hide {unknown[0]!r}: the parameters are {', '.join(names)}.")
        self._positional = [
            parameter.name for parameter in found if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        ]
        self._rest = next(
            (parameter.name for parameter in found if parameter.kind is parameter.VAR_POSITIONAL), None
        )
        self._defaults = {
            parameter.name: parameter.default
            for parameter in found
            if parameter.default is not parameter.empty
        }
        self._exclude = [*exclude, *(name for name in names[:1] if name in ("self", "cls"))]
        self._redact = redact

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments to record, defaults included."""
        named = dict(zip(self._positional, args, strict=False))
        if self._rest and len(args) > len(named):
            named[self._rest] = args[len(named) :]
        named |= kwargs
        for name, default in self._defaults.items():
            named.setdefault(name, default)
        for name in self._exclude:
            named.pop(name, None)
        for name in self._redact:
            if name in named:
                named[name] = REDACTED
        return named


class Template:
    """The span name, attributes and capture settings that all calls of one traced function share."""

    def __init__(self, attributes: dict[str, Any], parameters: Parameters | None, keeps_result: bool) -> None:
        name, role = attributes[STEP_NAME], attributes[STEP_ROLE]
        self.span_name, self.attributes = name, attributes
        if role in _GENAI_OPERATIONS:
            operation, name_key = _GENAI_OPERATIONS[role]
            self.span_name = f"{operation} {name}"
            self.attributes = {"gen_ai.operation.name": operation, name_key: name, **attributes}
        self.parameters, self.keeps_result = parameters, keeps_result
        self._is_tool = role == "tool"

    def payload(self, key: str, text: str) -> dict[str, str]:
        """The attributes that hold arguments or a result."""
        if self._is_tool and len(text) <= _MAX_REPEATED_CHARS:
            return {key: text, _GENAI_NAMES[key]: text}
        return {key: text}


class Call:
    """A started step. Its span is current inside `with`, which a generator enters at each resumption."""

    __slots__ = ("_context", "_is_over", "_run", "_span", "_template", "_token")

    def __init__(self, template: Template, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._template, self._is_over = template, False
        self._run: recording.Recording | None = None
        self._span = span = start_step(template.span_name, template.attributes.copy())
        self._context = (
            context.get_current() if span is trace.INVALID_SPAN else trace.set_span_in_context(span)
        )
        if template.parameters and span.is_recording():
            try:
                arguments = captured_arguments(template.parameters.named(args, kwargs))
                span.set_attributes(template.payload(STEP_ARGUMENTS, arguments))
            except Exception:
                warn_once("dprov could not record the arguments of %s", template.span_name)

    def __enter__(self) -> None:
        self._token = context.attach(self._context)

    def __exit__(self, *_: object) -> None:
        # A generator may yield inside a span of its own, which is current again when it resumes.
        self._context = context.get_current()
        # When the garbage collector closes an abandoned coroutine, it does so from some other context.
        try:
            self._token.var.reset(self._token)
        except ValueError:
            return

    def end_with_run(self) -> None:
        """Have the run end this step if its generator is left unfinished."""
        self._run = recording.current()
        if self._run:
            self._run.suspended[id(self)] = self.end

    def end(self, result: Any = NO_RESULT, error: BaseException | None = None) -> None:
        """End the step. Only the first call counts."""
        if self._is_over:
            return
        self._is_over = True
        if self._run:
            del self._run.suspended[id(self)]
        if result is not NO_RESULT and self._template.keeps_result and self._span.is_recording():
            try:
                self._span.set_attributes(self._template.payload(STEP_RESULT, captured(result)))
            except Exception:
                warn_once("dprov could not record the result of %s", self._template.span_name)
        end_span(self._span, error)
