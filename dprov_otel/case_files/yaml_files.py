"""YAML as promptfoo reads it: by version 1.2, in which `No`, `1:30` and a date are text."""

import re
from typing import Any

import yaml

from dprov_otel.case_files.model import CasesError
from dprov_otel.case_files.tables import Record

_MAX_DEPTH = 100
_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+",
    "float": r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]{1,2})?",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    """A loader on the parser in C, which also takes `{question: Why?}`. The one in Python refuses that."""

    file_name = ""
    yaml_implicit_resolvers = {
        None: [(_TAG + kind, re.compile(rf"(?:{pattern})\Z")) for kind, pattern in _SCALARS.items()]
    }
    # Other tags, such as `!!binary`, have no form in JSON.
    yaml_constructors = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if tag is None or tag.removeprefix(_TAG) in (*_SCALARS, "str", "seq")
    }

    def construct_record(self, node: yaml.MappingNode) -> Record:
        pairs = self.construct_mapping(node, deep=True).items()
        source = f"{self.file_name}, line {node.start_mark.line + 1}"
        return Record({str(key): value for key, value in pairs}, source)


_Loader.add_constructor(_TAG + "map", _Loader.construct_record)
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))


def parse_yaml(name: str, text: str, max_chars: int) -> Any:
    """Parse YAML. `max_chars` limits its size once its aliases are written out."""
    try:
        _check_depth(text)
        loader = _Loader(text)
        loader.file_name = name
        root = loader.get_single_node()
        if root and _size(root, {}) > max_chars:
            raise ValueError(f"its aliases expand past the limit of {max_chars // 2**20} MiB")
        return loader.construct_document(root) if root else []
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise CasesError(f"{name}, line {line}: it is not YAML ({error.problem})") from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise CasesError(f"{name}: {str(error).splitlines()[0]}") from None


def _check_depth(text: str) -> None:
    """Refuse deep nesting, on which the parser in C would overflow its stack."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise RecursionError


def _size(node: yaml.Node, known: dict[int, int]) -> int:
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if id(node) not in known:
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [part for pair in node.value for part in pair] if is_mapping else node.value
        known[id(node)] = 1 + sum(_size(child, known) for child in children)
    return known[id(node)]
