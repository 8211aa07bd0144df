"""What the search box finds: the runs of a query, of an id or a path as pages show it, or of plain words.

Also how a page narrows the query that is in the box.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import Node, TraceQueryDSL, as_query, query_hints, to_text
from dprov_analyzer.query.checks import MAX_WORDS
from dprov_analyzer.query.nodes import EVERY_RUN, MENTIONS, And, Compare, Has, all_of, any_of
from dprov_analyzer.store.aggregates import Totals
from dprov_analyzer.store.protocol import RunReader

# Fewer characters would find runs by accident.
_NAME = re.compile(r"""(?:id\s*==?\s*)?(["']?)(.{4,200}?)\1""", re.IGNORECASE)
_HEX = re.compile("[0-9a-f]{4,40}", re.IGNORECASE)
# Text with one of these is meant as a query, not as plain words.
_OPERATOR = re.compile(r"[=<>]|\w\(")
_KEYWORD = re.compile(r"\b(?:has|missing|failed|before|after|then|like)\b", re.IGNORECASE)
_PUNCTUATION = "\"'\u201c\u201d\u2018\u2019.,;:!?()…"
_MOST_USERS = 3
_RUNS_FOR_USERS = 50


class Matches(Struct, frozen=True):
    query: Node
    totals: Totals
    # What the text was taken for, if not a query: `id`, `path` or `words`.
    by: str = ""
    # Warnings about names in the query that no run has.
    hints: list[str] = []


def search(store: RunReader, text: str) -> Matches:
    """Read the text as a query. If that fails, finds nothing or has unknown names, try ids and words."""
    try:
        query = as_query(text)
    except QueryError:
        other = _by_name(store, text) or _by_words(store, text)
        if other and (other.totals.runs or not _KEYWORD.search(text)):
            return other
        raise
    matches = Matches(query, store.totals(query), hints=query_hints(query, store.names))
    if not text or (matches.totals.runs and not matches.hints):
        return matches
    other = _by_name(store, text) or _by_words(store, text)
    return other if other and other.totals.runs else matches


def suggestions(store: RunReader, text: str, matches: Matches) -> dict[str, int]:
    """Suggest other queries that plain words may mean, with how many runs each finds."""
    words = _words_query(text)
    if words is None or not (matches.by or matches.hints or isinstance(matches.query, Has)):
        return {}
    name = text.strip("\"'")
    spellings = dict.fromkeys((name, name.lower(), name.title()))
    alike = any_of(Compare("user", "like", f"*{spelling}*") for spelling in spellings)
    runs = store.list_runs(Compare("user", "=", name), limit=1) or store.list_runs(
        all_of([Compare("user", "!=", ""), alike]), limit=_RUNS_FOR_USERS
    )
    users = list(dict.fromkeys(run.user for run in runs if run.user))[:_MOST_USERS]
    queries = [Compare("user", "=", user) for user in users]
    if not matches.by and matches.totals.runs and not _KEYWORD.search(text):
        queries.append(words)
    return {to_text(query): count for query in queries if (count := store.count_runs(query))}


def _words_query(text: str) -> Compare | None:
    words = list(filter(None, (word.strip(_PUNCTUATION) for word in text.split())))
    is_plain = words and len(words) <= MAX_WORDS and not _OPERATOR.search(text)
    return Compare(MENTIONS, "=", " ".join(words)) if is_plain else None


def _by_words(store: RunReader, text: str) -> Matches | None:
    query = _words_query(text)
    return None if query is None else Matches(query, store.totals(query), "words")


def _by_name(store: RunReader, text: str) -> Matches | None:
    match = _NAME.fullmatch(text)
    for by, query in _name_queries(match[2]) if match else ():
        if (totals := store.totals(query)).runs:
            return Matches(as_query(query), totals, by)
    return None


def _name_queries(name: str) -> Iterator[tuple[str, TraceQueryDSL]]:
    """Yield the queries that a shortened id or path may stand for, with what they search by."""
    every = TraceQueryDSL()
    yield "id", every.where("id", "=", name)
    if _HEX.fullmatch(name):
        yield "id", every.where("id", "like", f"{name.lower()}*")
        yield "path", every.filter_fingerprint(name.lower())
    if "…" in name:
        start, _, end = name.partition("…")
        yield "id", every.where("id", "like", f"{start}*{end}")
        yield (
            "id",
            every.where("id", "like", f"{start.partition('@')[0]}*").where("trace_id", "like", f"*{end}"),
        )
    if "@" in name:
        run_id, _, trace_id = name.rpartition("@")
        yield "id", every.where("id", "=", run_id).where("trace_id", "=", trace_id)


def terms_of(query: Node) -> tuple[Node, ...]:
    return query.nodes if isinstance(query, And) else (query,)


def narrowed(*queries: Node) -> Node:
    """Join queries with `and`, keeping each condition once."""
    return all_of(dict.fromkeys(term for query in queries for term in terms_of(query)))


def box_text(query: Node) -> str:
    return "" if query == EVERY_RUN else to_text(query)
