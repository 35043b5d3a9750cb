"""A web page for trying an MCP server, through the real client."""

from .mounted import mount_explorer
from .standalone import serve_explorer

__all__ = ["mount_explorer", "serve_explorer"]
