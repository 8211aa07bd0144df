"""The documents that a retrieval returned, in whichever framework's or vector store's shape."""

import re
from collections.abc import Iterator
from typing import Any, Final

from msgspec import Struct

from dprov_otel.dialects.model import Attributes
from dprov_otel.dialects.values import as_text, first, mapping, python_literal, structured, text, unflattened

_LISTS: Final = (
    *("documents", "docs", "nodes", "source_nodes", "results", "matches", "hits", "points", "chunks"),
    *("passages", "memories", "retrievalResults", "objects", "items", "data", "output", "outputs", "result"),
)
# The document inside a scored or serialised one.
_WRAPPERS: Final = ("document", "node", "kwargs", "doc")
_ID_KEYS: Final = ("id", "id_", "_id", "node_id", "doc_id", "document_id", "chunk_id", "uuid")
_TEXT_KEYS: Final = (
    "page_content",
    "pageContent",
    "content",
    "text",
    "document",
    "chunk",
    "snippet",
    "memory",
)
_METADATA_KEYS: Final = ("metadata", "meta", "payload", "_source", "properties", "text_resource")
_SOURCE_KEYS: Final = ("source", "doc_uri", "file_path", "file_name", "url", "uri")
_SCORE_WORDS: Final = ("score", "distance", "similarity", "relevance", "rank")
_PRINTED_TEXT: Final = re.compile(r"""page_content=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")
_SCORE: Final = re.compile(r"\d*\.\d+(?:e-\d+)?")


class Document(Struct, frozen=True):
    """A retrieved document. A field is empty if the result does not give it."""

    id: str = ""
    text: str = ""
    source: str = ""


def retrieved(result: Any, attributes: Attributes) -> list[Document] | None:
    """The documents of a retrieval or rerank step. None if they were not captured."""
    for prefix in ("retrieval.documents.", "reranker.output_documents."):
        if listed := unflattened(attributes, prefix):
            return list(_documents(listed))
    if result is not None:
        return list(_documents(result))
    # OpenInference has an attribute for each document, and so none for an empty list.
    is_captured = attributes.get("input.value") not in (None, "__REDACTED__")
    is_retriever = attributes.get("openinference.span.kind") == "RETRIEVER"
    return [] if is_retriever and is_captured and "output.value" not in attributes else None


def returned_by_tool(result: Any) -> list[Document] | None:
    """The documents in a tool's result, if it is a list of them or an empty one. Web pages do not count."""
    items = _listed(result) if isinstance(result, dict) else result
    if not isinstance(items, list) or not all(map(_is_document, items)):
        return None
    return list(_documents(items))


def _is_document(item: Any) -> bool:
    if not isinstance(item, dict) or "url" in item or item.keys().isdisjoint(_TEXT_KEYS):
        return False
    return any(key in ("page_content", "pageContent", "metadata", "source") or _is_score(key) for key in item)


def _is_score(key: str) -> bool:
    return any(word in key.lower() for word in _SCORE_WORDS)


def _listed(value: dict[str, Any]) -> Any:
    inner = first(value, *_LISTS)
    return _listed(inner) if isinstance(inner, dict) else structured(inner)


def _documents(value: Any) -> Iterator[Document]:
    if isinstance(value, list | tuple):
        for item in value:
            # A number is the score in a pair.
            if not isinstance(item, float):
                yield from _documents(structured(item))
    elif isinstance(value, dict):
        if isinstance(listed := _listed(value), list | str) and value.keys().isdisjoint(_ID_KEYS):
            yield from _documents(listed)
        elif value:
            yield _document(value)
    elif value is not None:
        yield from _printed(as_text(value))


def _document(fields: dict[str, Any]) -> Document:
    while isinstance(inner := first(fields, *_WRAPPERS), dict):
        fields = inner
    metadata = mapping(first(fields, *_METADATA_KEYS))
    own_id, words, source = (
        first(fields, *keys) or first(metadata, *keys) for keys in (_ID_KEYS, _TEXT_KEYS, _SOURCE_KEYS)
    )
    if words is None and own_id is None:
        words = {key: value for key, value in sorted(fields.items()) if not _is_score(key)}
    return Document(text(own_id), "" if words is None else as_text(words), text(source))


def _printed(words: str) -> Iterator[Document]:
    """Read documents that were printed or joined as text. Each line counts as one, without any score."""
    if quoted := _PRINTED_TEXT.findall(words):
        yield from (Document(text=python_literal(literal) or literal) for literal in quoted)
    else:
        yield from (Document(text=_SCORE.sub("", line)) for line in words.splitlines() if line.strip())
