"""promptfoo's tests: in its configuration, or in a file of their own."""

import glob
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any, Final

from dprov_otel.case_files.documents import file_bytes, plain, read_document, text_lines
from dprov_otel.case_files.model import ASSERTIONS, INPUT_COLUMN, Case, CasesError, Row, checks_in, id_in
from dprov_otel.case_files.promptfoo_cells import as_test, comma_separated, has_expected_column
from dprov_otel.case_files.tables import Record
from dprov_otel.case_files.templates import TemplateError, rendered

_FILE: Final = "file://"
_MAX_COMBINATIONS: Final = 10_000
_is_data = re.compile(r"\.(?:jsonl?|ya?ml|[ct]sv)\Z", re.IGNORECASE).search
_is_structured = re.compile(r"\.(?:json|ya?ml)\Z", re.IGNORECASE).search
_is_script = re.compile(r"\.(?:py|rb|[cm]?[jt]s)(?::[\w.]+)?\Z").search
_is_media = re.compile(r"\.(?:png|jpe?g|gif|webp|pdf|mp[34]|wav|webm|ogg|mov)\Z", re.IGNORECASE).search
_takes_a_list = re.compile(r"(?:not-)?i?contains-(?:all|any)").fullmatch
_takes_a_schema = re.compile(r"(?:not-)?(?:is|contains)-json").fullmatch
_CODE_TYPES: Final = ("javascript", "python", "ruby")
_TEST_KEYS: Final = ("vars", "assert", "options", "threshold")


def is_config(items: list[Any]) -> bool:
    if len(items) != 1 or not isinstance(config := items[0], Record) or config.spellings or "id" in config:
        return False
    return "tests" in config or "scenarios" in config or {"prompts", "providers"} <= config.keys()


def are_tests(items: list[Any]) -> bool:
    return any(_is_test(item) or (isinstance(item, str) and item.startswith(_FILE)) for item in items)


def _is_test(item: Any) -> bool:
    if not isinstance(item, Record):
        return False
    # In a row of dprov's own, which has an id, these names may be the user's.
    if "id" in item or item.spellings:
        assertions = item.get("assert")
        has_assertions = isinstance(assertions, list) and any(isinstance(one, dict) for one in assertions)
        return has_assertions or has_expected_column(item)
    return "vars" in item or "assert" in item or has_expected_column(item)


def _is_generator(test: Row) -> bool:
    """Whether it names a script that makes tests. A CSV may have a column of that name."""
    return "path" in test and test.keys() <= {"path", "config"} and not getattr(test, "spellings", None)


class Suite:
    """A configuration's tests as cases. Paths in it begin at its folder."""

    def __init__(self, config: Record, name: str) -> None:
        self._config, self._folder = config, os.path.dirname(name)
        self._default = self._table(config.get("defaultTest"), config.source, "defaultTest")
        self._prompt = self._only_prompt()

    def cases(self) -> Iterator[Case]:
        source = self._config.source
        for test in self._tests(self._config.get("tests"), source):
            yield from self._cases_of([test])
        for scenario in self._tests(self._config.get("scenarios"), source):
            tests = list(self._tests(scenario.get("tests"), scenario.source))
            for shared in self._tests(scenario.get("config"), scenario.source):
                for test in tests or [Record({}, shared.source)]:
                    yield from self._cases_of([shared, test])

    def _tests(self, value: Any, source: str) -> Iterator[Record]:
        value = self._resolved(value, source)
        if isinstance(value, list):
            for item in value:
                yield from self._tests(item, source)
        elif isinstance(value, str) and _is_data(value) and "://" not in value.removeprefix(_FILE):
            for path in self._paths(value, source):
                yield from self._tests(read_document(path), path)
        elif isinstance(value, dict) and not _is_generator(value):
            test = value if isinstance(value, Record) else Record(value, source)
            yield as_test(test) if test.spellings or has_expected_column(test) else test
        elif value is not None:
            named = value["path"] if isinstance(value, dict) else value
            raise CasesError(f"{source}: dprov reads tests from YAML, JSON and CSV files, and not {named!r}")

    def _cases_of(self, own: list[Record]) -> Iterator[Case]:
        """Yield a case for each combination of the variables. A later layer overrides an earlier one."""
        test, source = own[-1], own[-1].source
        layers = [self._default, *own]
        variables, options = (self._merged(layers, key) for key in ("vars", "options"))
        if any("assertScoringFunction" in layer for layer in layers):
            raise CasesError(f"{source}: dprov cannot run an assertScoringFunction. Make it an evaluator")
        # A row of dprov's own may have assertions too.
        columns = {key: value for key, value in test.items() if "id" in test and key not in _TEST_KEYS}
        choices = {name: self._choices(value, options, source) for name, value in variables.items()}
        if math.prod(map(len, choices.values())) > _MAX_COMBINATIONS:
            raise CasesError(f"{source}: its variables make more than {_MAX_COMBINATIONS:,} combinations")
        own_names = self._merged(own, "vars")
        asserting = own if options.get("disableDefaultAsserts") else layers
        threshold = next((layer["threshold"] for layer in reversed(layers) if "threshold" in layer), None)
        for combination in product(*choices.values()):
            chosen = dict(zip(choices, combination, strict=True))
            row = plain(columns | self._filled(chosen, source))
            assertions = [one for layer in asserting for one in self._assertions(layer, row, options, source)]
            if assertions and threshold is not None:
                assertions = [{"type": "assert-set", "threshold": threshold, "assert": assertions}]
            expected = checks_in(columns) | ({ASSERTIONS: plain(assertions)} if assertions else {})
            # A default that all tests share can be edited without renaming them.
            inputs = {name: chosen[name] for name in chosen if name in own_names or len(choices[name]) > 1}
            yield Case(id_in(row, source), self._with_input(row, options), source, plain(expected), inputs)

    def _merged(self, layers: list[Record], key: str) -> Row:
        tables = (self._table(layer.get(key), layer.source, key) for layer in layers)
        return {name: value for table in tables for name, value in table.items()}

    def _table(self, value: Any, source: str, key: str) -> Record:
        """An object, which may be in a file that `value` names."""
        value = self._resolved(value, source)
        if isinstance(value, str) and _is_structured(value):
            value = read_document(self._paths(value, source)[0])
        if not isinstance(value, dict | None):
            raise CasesError(f"{source}: {key} must be an object, or a YAML or JSON file with one")
        return value if isinstance(value, Record) else Record(value or {}, source)

    def _choices(self, value: Any, options: Row, source: str) -> list[Any]:
        """List a variable's values. A list of texts gives a test for each, and so does a pattern of files."""
        if isinstance(value, str) and value.startswith(_FILE) and "*" in value:
            return [_FILE + os.path.relpath(path, self._folder or ".") for path in self._paths(value, source)]
        is_texts = isinstance(value, list) and value and isinstance(value[0], str)
        return value if is_texts and not options.get("disableVarExpansion") else [value]

    def _filled(self, variables: Row, source: str) -> Row:
        """Load the files that variables name, and fill in one variable where another names it."""
        loaded = {name: self._content(value, source) for name, value in variables.items()}
        for name, value in loaded.items():
            if isinstance(value, str) and value.startswith(_FILE) and _is_script(value):
                raise CasesError(f"{source}: dprov cannot run {value} to get the variable {name}")
            # Text that fails as a template is passed to the agent as it is.
            with suppress(TemplateError):
                loaded[name] = rendered(value, loaded) if isinstance(value, str) else value
        return loaded

    def _with_input(self, row: Row, options: Row) -> Row:
        """Add `input`: the only prompt, or else the only variable."""
        text = next(iter(row.values())) if len(row) == 1 and "id" not in row else None
        with suppress(TemplateError):
            text = rendered(self._prompt, row) if self._prompt else text
        if isinstance(text, str):
            text = f"{options.get('prefix', '')}{text}{options.get('suffix', '')}"
        has_input = any(name.lower() == INPUT_COLUMN for name in row)
        return row if has_input or text is None else row | {INPUT_COLUMN: text}

    def _only_prompt(self) -> str | None:
        prompts = self._config.get("prompts")
        prompt = prompts[0] if isinstance(prompts, list) and len(prompts) == 1 else prompts
        prompt = prompt.get("raw", prompt.get("id")) if isinstance(prompt, dict) else prompt
        if isinstance(prompt, str) and re.fullmatch(r"[^\s*{]+\.(?:txt|md|j2)", prompt):
            prompt = self._content(_FILE + prompt.removeprefix(_FILE), self._config.source)
        is_one = isinstance(prompt, str) and "{{" in prompt and "\n---\n" not in prompt
        return prompt if is_one else None

    def _assertions(self, layer: Row, variables: Row, options: Row, source: str) -> Iterator[Row]:
        listed = self._content(self._resolved(layer.get("assert"), source), source) or []
        for item in listed if isinstance(listed, list) else [listed]:
            where = getattr(item, "source", getattr(layer, "source", source))
            item = self._resolved(item, where)
            if not (isinstance(item, dict) and isinstance(kind := item.get("type"), str)):
                raise CasesError(f"{where}: an assertion needs a type, such as contains")
            assertion = {key: item[key] for key in ("type", "threshold", "weight", "config") if key in item}
            # promptfoo would change the answer first, by code that only it can run.
            if transform := item.get("transform") or options.get("transform") or options.get("postprocess"):
                assertion["transform"] = transform
            if kind == "assert-set":
                assertion["assert"] = list(self._assertions(item, variables, options, where))
            elif "value" in item:
                assertion["value"] = self._value(kind, item["value"], variables, where)
            yield assertion | {"source": where}

    def _value(self, kind: str, value: Any, variables: Row, source: str) -> Any:
        if kind.removeprefix("not-") in _CODE_TYPES:
            return value
        value = self._content(self._resolved(value, source), source)
        try:
            value = rendered(value, variables)
        except TemplateError as error:
            raise CasesError(f"{source}: the value of {kind} cannot be filled in: {error}") from None
        if isinstance(value, str) and _takes_a_schema(kind) and not value.startswith(_FILE):
            from dprov_otel.case_files.yaml_files import parse_yaml

            return parse_yaml(f"{source}: the schema", value, 2**20) or None
        is_listing = isinstance(value, str) and _takes_a_list(kind) and not value.startswith(_FILE)
        return comma_separated(value) if is_listing else value

    def _content(self, value: Any, source: str) -> Any:
        """What the file holds, if `value` names one. Scripts, images and the like stay paths."""
        if not (isinstance(value, str) and value.startswith(_FILE)) or _is_script(value):
            return value
        path = self._paths(value, source)[0]
        if _is_media(path):
            return path
        if _is_structured(path):
            return read_document(path)
        return "".join(text_lines(path, file_bytes(path))).strip()

    def _paths(self, reference: str, source: str) -> list[str]:
        relative = reference.removeprefix(_FILE)
        path = os.path.normpath(os.path.join(self._folder, relative))
        pattern = os.path.join(glob.escape(self._folder), relative)
        if paths := [path] if os.path.exists(path) else sorted(glob.glob(pattern, recursive=True)):
            return paths
        raise CasesError(f"{source}: there is no file {path}")

    def _resolved(self, value: Any, source: str) -> Any:
        """What a `$ref` points to, in the configuration or in another file."""
        if not (isinstance(value, dict) and isinstance(reference := value.get("$ref"), str)):
            return value
        file, _, pointer = reference.partition("#")
        target: Any = self._content(_FILE + file.removeprefix(_FILE), source) if file else self._config
        try:
            for key in pointer.split("/")[1:]:
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            raise CasesError(f"{source}: $ref {reference!r} points to nothing") from None
        beside = {key: inner for key, inner in value.items() if key != "$ref"}
        return self._resolved(target | beside if beside and isinstance(target, dict) else target, source)
