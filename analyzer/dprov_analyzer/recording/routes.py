"""The variables that point clients at the proxy, and where each client would have gone without it.

Clients read several variables, in different orders. Setting one that the user had not set can therefore
take a client away from the user's gateway. So a provider's public address is used only where nothing
names another.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final
from urllib.parse import unquote, urlsplit, urlunsplit

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.recording.address_files import FileValue, anthropic_profile_address, dotenv_values
from dprov_analyzer.recording.calls import HISTORY_FIELDS, Request

# Clients refuse to start without a key, though playback needs none.
PLACEHOLDER_KEY: Final = "dprov-playback-needs-no-key"
# Among the recorded services: an Azure endpoint that ended in /v1, for which clients use other paths.
AZURE_V1: Final = "azure/v1"

_OLLAMA_PORT: Final = 11434
_VERSION: Final = re.compile(r"/v1(?:(?:alpha|beta)\d*)?(?=/)")
_HAS_VERSION: Final = re.compile(rf"(?:/upload|/download)?{_VERSION.pattern}")
_LANGSMITH: Final = "LANGSMITH_GATEWAY"
_LANGSMITH_DEFAULT: Final = "https://gateway.smith.langchain.com"


@dataclass(frozen=True)
class _Service:
    variables: tuple[str, ...]
    default: str = ""
    # What the default needs ahead of a path that names no version.
    version: str = ""
    keys: tuple[str, ...] = ()
    # The variables that are unset stand for the first.
    follows_first: bool = False


_SERVICES: Final = {
    "openai": _Service(
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        "https://api.openai.com/v1",
        keys=("OPENAI_API_KEY",),
        follows_first=True,
    ),
    "anthropic": _Service(
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
        "https://api.anthropic.com",
        "/v1",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        follows_first=True,
    ),
    "gemini": _Service(
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
        "https://generativelanguage.googleapis.com",
        "/v1beta",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    ),
    "azure": _Service(
        ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
        keys=("AZURE_OPENAI_API_KEY", "AZURE_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ),
    "ollama": _Service(("OLLAMA_HOST", "OLLAMA_API_BASE", "OLLAMA_BASE_URL")),
    "langsmith": _Service((_LANGSMITH,), keys=("LANGSMITH_GATEWAY_API_KEY", "LANGSMITH_API_KEY")),
}
_SIGNS_OF_AZURE: Final = (*_SERVICES["azure"].variables, *_SERVICES["azure"].keys, "OPENAI_API_VERSION")


@dataclass(frozen=True)
class Route:
    variable: str
    # What a recording calls it. The variables of one provider share their recordings.
    service: str
    # Empty if only a recording can answer.
    upstream: str
    is_default: bool = False
    # Why the upstream cannot be known, and what the user should set.
    doubt: str = ""
    # Whether the client must see an address that ends in /v1.
    ends_in_v1: bool = False

    @property
    def prefix(self) -> str:
        """Its path on the proxy."""
        return f"/{self.variable}/v1" if self.service == "openai" or self.ends_in_v1 else f"/{self.variable}"

    def recorded_path(self, path: str) -> str:
        """Drop the path's version, which some clients add and others expect in the variable."""
        version = _VERSION.match(path) if self._version else None
        return path[version.end() :] if version else path

    def url(self, path: str, query: str) -> str:
        base = urlsplit(self.upstream)
        version = self._version if self.is_default and not _HAS_VERSION.match(path) else ""
        whole = base.path.rstrip("/") + version + path if path else base.path
        return urlunsplit((base.scheme, base.netloc, whole, "&".join(filter(None, (base.query, query))), ""))

    @property
    def _version(self) -> str:
        return _SERVICES[self.service].version if self.service in _SERVICES else ""


def routes(ambient: Mapping[str, str], more: Sequence[str], recorded: Collection[str]) -> list[Route]:
    """List the proxy's routes. `more` are the settings' variables, and `recorded` the playable services."""
    built_in = {variable for service in _SERVICES.values() for variable in service.variables}
    services = _SERVICES | {name: _Service((name,)) for name in more if name not in built_in}
    named = {name: value.strip() for name, value in ambient.items() if value.strip()}
    in_files = {name: found for name, found in dotenv_values().items() if name not in named}
    if named.get(_LANGSMITH, "").lower() in ("true", "1", "yes"):
        named[_LANGSMITH] = _LANGSMITH_DEFAULT
    elif named.get(_LANGSMITH, "").lower() in ("false", "0", "no"):
        del named[_LANGSMITH]
    if _LANGSMITH in in_files and in_files[_LANGSMITH].value.lower() in ("false", "0", "no"):
        del in_files[_LANGSMITH]
    if "ANTHROPIC_BASE_URL" not in named and (address := anthropic_profile_address(ambient)):
        named["ANTHROPIC_BASE_URL"] = address
    known = named.keys() | in_files.keys()
    # Each of these takes the calls of clients that find the service's own variables unset.
    rivals = {
        name: [_LANGSMITH] if _LANGSMITH in known or "langsmith" in recorded else [] for name in services
    }
    rivals["openai"] += [name for name in _SIGNS_OF_AZURE if name in known or "azure" in recorded]
    return [
        route
        for name, service in services.items()
        for route in _routes_of(name, service, named, in_files, rivals[name], recorded)
    ]


def _routes_of(
    name: str,
    service: _Service,
    named: Mapping[str, str],
    in_files: Mapping[str, FileValue],
    rivals: Sequence[str],
    recorded: Collection[str],
) -> Iterator[Route]:
    first = service.variables[0]
    has_address = any(variable in named for variable in service.variables)
    loadable = [
        variable
        for variable in service.variables
        if variable in in_files and in_files[variable].value.rstrip("/") != service.default
    ]
    was_v1 = name == "azure" and AZURE_V1 in recorded
    for variable in service.variables:
        follows = service.follows_first and first in named and not (rivals or variable in loadable)
        if variable in named or follows:
            source = variable if variable in named else first
            upstream = _checked(source, named[source])
            is_v1 = name == "azure" and upstream.rstrip("/").endswith("/v1")
            yield Route(variable, name, upstream, ends_in_v1=is_v1)
        elif variable in loadable or (loadable and service.default and not (has_address or rivals)):
            culprit = variable if variable in loadable else loadable[0]
            doubt = (
                f"{in_files[culprit].path} sets {culprit}, and dprov cannot tell whether the agent loads "
                f"that file. Export {culprit} with the address that the agent should call"
            )
            yield Route(variable, name, "", doubt=doubt, ends_in_v1=was_v1)
        elif has_address:
            continue
        elif service.default and not rivals:
            yield Route(variable, name, service.default, is_default=True)
        elif name in recorded and (variable == first or not service.default):
            yield Route(variable, name, "", ends_in_v1=was_v1)


def _checked(variable: str, url: str) -> str:
    try:
        if variable == "OLLAMA_HOST" and "://" not in url:
            bare = urlsplit(f"http://{url}")
            host = bare.netloc if bare.hostname else f"127.0.0.1{bare.netloc}"
            url = f"http://{host}{'' if bare.port else f':{_OLLAMA_PORT}'}{bare.path}"
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise SettingsError(f"{variable} must be an http:// or https:// address for its calls to be recorded")


def placeholder_keys(
    ambient: Mapping[str, str], recorded: Collection[str], goes_live: bool = False
) -> dict[str, str]:
    """Make up keys for the recorded providers that have none. An agent may choose a provider by its keys.

    If calls may go live, a key that the agent could load from a file is not overridden.
    """
    present = {name for name, value in ambient.items() if value}
    if goes_live:
        present |= dotenv_values().keys()
        if anthropic_profile_address(ambient) is not None:
            present.add("ANTHROPIC_API_KEY")
    lacking = [
        service
        for name, service in _SERVICES.items()
        if name in recorded and present.isdisjoint(service.keys)
    ]
    # LANGSMITH_API_KEY would also switch on the upload of traces.
    keys = (key for service in lacking for key in service.keys if key != "LANGSMITH_API_KEY")
    return {key: PLACEHOLDER_KEY for key in keys if key.endswith("_KEY")}


def is_model_call(request: Request) -> bool:
    """Whether it goes to a model, and not to an HTTP tool."""
    has_model_fields = any(field in request.body for field in ("model", *HISTORY_FIELDS))
    return has_model_fields or request.line.partition(" ")[0] in _SERVICES


def stays_inside(path: str) -> bool:
    """Whether no server could read the path as a way out of the upstream's own."""
    while (decoded := unquote(path)) != path:
        path = decoded
    return not any(segment.partition(";")[0] in (".", "..") for segment in re.split(r"[/\\]", path))
