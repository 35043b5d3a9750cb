"""Fakes for testing code that uses mcpline."""

from .clock import FakeClock
from .scripted import ScriptedTransport, tool_result

__all__ = ["FakeClock", "ScriptedTransport", "tool_result"]
