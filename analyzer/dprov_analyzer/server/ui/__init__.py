"""The web UI: pages rendered on the server, each with an address of its own."""

from dprov_analyzer.server.ui.routing import routes

__all__ = ["routes"]
