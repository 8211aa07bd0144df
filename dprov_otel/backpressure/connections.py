"""An exporter's connections, which the exporter interface does not show.

They are found among its attributes, so that OTLP's exporters of any release are covered, and wrappers too.
"""

import socket
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.sdk.trace.export import SpanExporter

# A wrapper, the exporter, its client, that one's transport, and the session.
_MAX_DEPTH = 5
_SCHEME_PORTS = {"http": 80, "https": 443}


def drop_inherited(exporter: SpanExporter) -> None:
    """Drop a forked child's inherited connections, on which processes would read each other's replies."""
    for part in _parts(exporter):
        if _is_session(part):
            for adapter in part.adapters.values():
                # Unpickling makes new pools. Closing the old ones takes locks, which may be held for good.
                if hasattr(adapter, "__setstate__"):
                    adapter.__setstate__(adapter.__getstate__())
        elif _is_a(part, "urllib3", "PoolManager"):
            part.pools = type(part.pools)()
        elif hasattr(type(part), "_initialize_channel_and_stub"):
            part._initialize_channel_and_stub()


def is_unreachable(exporter: SpanExporter, timeout_s: float) -> bool:
    """Whether nothing takes connections where the exporter sends. False if that cannot be told."""
    from urllib.request import getproxies, proxy_bypass

    parts = list(_parts(exporter))
    addresses = {_address(url) for part in parts if isinstance(url := vars(part).get("_endpoint"), str)}
    if len(addresses) != 1 or not (address := addresses.pop()) or any(map(_has_own_route, parts)):
        return False
    if getproxies().keys() & {"http", "https", "all", "grpc"} and not proxy_bypass(address[0]):
        return False
    try:
        socket.create_connection(address, timeout_s).close()
    except OSError:
        return True
    return False


def _address(endpoint: str) -> tuple[str, int] | None:
    try:
        url = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")
        port = url.port or _SCHEME_PORTS.get(url.scheme)
    except ValueError:
        return None
    return (url.hostname, port) if url.hostname and port else None


def _has_own_route(part: Any) -> bool:
    return _is_session(part) and bool(
        part.proxies
        or any(type(adapter).__module__ != "requests.adapters" for adapter in part.adapters.values())
    )


def _parts(exporter: SpanExporter) -> Iterator[Any]:
    seen: set[int] = set()
    level: list[Any] = [exporter]
    for _ in range(_MAX_DEPTH):
        found = {id(part): part for part in level if id(part) not in seen and _is_instance(part)}
        seen.update(found)
        yield from found.values()
        values = [value for part in found.values() for value in list(vars(part).values())]
        level = [item for value in values for item in (value if type(value) in (list, tuple) else [value])]


def _is_instance(value: object) -> bool:
    """Whether to search this object. Classes and modules are skipped: they reach the whole program."""
    kind = type(value)
    return bool(kind.__dictoffset__) and not issubclass(kind, type | type(sys))


def _is_session(part: object) -> bool:
    return _is_a(part, "requests", "Session")


def _is_a(part: object, module: str, name: str) -> bool:
    return issubclass(type(part), getattr(sys.modules.get(module), name, ()))
