"""Fakes for testing code that uses mcpline."""

from .clock import FakeClock
from .fake import Fake, FakeCall
from .memory import MemoryTransport, connect
from .scripted import ScriptedTransport, tool_result

__all__ = [
    "Fake",
    "FakeCall",
    "FakeClock",
    "MemoryTransport",
    "ScriptedTransport",
    "connect",
    "tool_result",
]
