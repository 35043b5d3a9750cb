"""An MCP endpoint for an existing aiohttp application."""

from .catalogue import CacheHint
from .context import Context
from .questions import Ask, Elicit, Question, Roots, Sample, Visit
from .resources import ResourceNotFound
from .server import Server

__all__ = [
    "Ask",
    "CacheHint",
    "Context",
    "Elicit",
    "Question",
    "ResourceNotFound",
    "Roots",
    "Sample",
    "Server",
    "Visit",
]
