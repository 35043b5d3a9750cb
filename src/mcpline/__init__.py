"""Call an MCP server from Python like any other API."""

import importlib
from typing import TYPE_CHECKING, Any

from .client import Client, Page
from .clock import Clock
from .container import Container, connect
from .conversion import register_type
from .credentials import Auth, AuthContext, Bearer, Challenge, Credential, Signer
from .errors import (
    AuthError,
    CallTimeout,
    DecodeError,
    HttpError,
    InputRequired,
    LimitError,
    McpError,
    ProtocolError,
    RpcError,
    ToolError,
    TransportError,
)
from .pipeline import Body, Handler, Next, Request, Response
from .protocol.markers import UNSET, Extras, Header, Name, Unset
from .protocol.models import (
    Annotations,
    AudioContent,
    CallToolResult,
    Completion,
    Content,
    EmbeddedResource,
    GetPromptResult,
    Icon,
    ImageContent,
    Implementation,
    Notification,
    Progress,
    Prompt,
    PromptArgument,
    PromptMessage,
    ReadResourceResult,
    Resource,
    ResourceContents,
    ResourceLink,
    ResourceTemplate,
    ServerInfo,
    TextContent,
    Tool,
    ToolAnnotations,
    UnknownContent,
)
from .settings import Settings
from .typed import TypedClient, prompt, resource, start, tool
from .version import __version__
from .view import CallOptions, ToolOptions

if TYPE_CHECKING:
    from .pending import DEFER, PendingCall
    from .protocol.inputs import (
        ElicitRequest,
        ElicitResult,
        Root,
        SamplingMessage,
        SamplingRequest,
        SamplingResult,
    )
    from .subscription import (
        Change,
        Missed,
        PromptsChanged,
        ResourcesChanged,
        ResourceUpdated,
        Subscription,
        ToolsChanged,
    )
    from .task import TaskHandle, TaskStatus
    from .wirelog import WireEntry, WireLog
else:
    # Classes cost time to create, and most programs use none of these.
    _LATER = (".protocol.inputs", ".pending", ".wirelog", ".task", ".subscription")
    _PACKAGES = ("codegen", "explorer", "mcpjson", "oauth", "server", "testing")

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return importlib.import_module("." + name, __name__)
        for module in _LATER if name in __all__ else ():
            if found := getattr(importlib.import_module(module, __name__), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module 'mcpline' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "DEFER",
    "UNSET",
    "Annotations",
    "AudioContent",
    "Auth",
    "AuthContext",
    "AuthError",
    "Bearer",
    "Body",
    "CallOptions",
    "CallTimeout",
    "CallToolResult",
    "Challenge",
    "Change",
    "Client",
    "Clock",
    "Completion",
    "Container",
    "Content",
    "Credential",
    "DecodeError",
    "ElicitRequest",
    "ElicitResult",
    "EmbeddedResource",
    "Extras",
    "GetPromptResult",
    "Handler",
    "Header",
    "HttpError",
    "Icon",
    "ImageContent",
    "Implementation",
    "InputRequired",
    "LimitError",
    "McpError",
    "Missed",
    "Name",
    "Next",
    "Notification",
    "Page",
    "PendingCall",
    "Progress",
    "Prompt",
    "PromptArgument",
    "PromptMessage",
    "PromptsChanged",
    "ProtocolError",
    "ReadResourceResult",
    "Request",
    "Resource",
    "ResourceContents",
    "ResourceLink",
    "ResourceTemplate",
    "ResourceUpdated",
    "ResourcesChanged",
    "Response",
    "Root",
    "RpcError",
    "SamplingMessage",
    "SamplingRequest",
    "SamplingResult",
    "ServerInfo",
    "Settings",
    "Signer",
    "Subscription",
    "TaskHandle",
    "TaskStatus",
    "TextContent",
    "Tool",
    "ToolAnnotations",
    "ToolError",
    "ToolOptions",
    "ToolsChanged",
    "TransportError",
    "TypedClient",
    "UnknownContent",
    "Unset",
    "WireEntry",
    "WireLog",
    "__version__",
    "connect",
    "prompt",
    "register_type",
    "resource",
    "start",
    "tool",
]
