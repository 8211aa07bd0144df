"""The analyzer as a service: OTLP receivers, the JSON API and the web UI."""

from dprov_analyzer.server.intake import Stats
from dprov_analyzer.server.lifecycle import Server
from dprov_analyzer.server.options import ServerOptions

__all__ = ["Server", "ServerOptions", "Stats"]
