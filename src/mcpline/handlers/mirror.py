"""Mirrors a tool's `x-mcp-header` parameters into `Mcp-Param-*` headers."""

import functools
import logging
from collections.abc import Awaitable

from ..errors import McpError, RpcError
from ..pipeline import Next, Request, Response
from ..protocol import headers, jsonrpc
from .paging import all_pages

logger = logging.getLogger("mcpline")


class MirrorHandler:
    """Learns the parameters from each identity's listings, and else from the declaration."""

    def __call__(self, request: Request, call_next: Next) -> Awaitable[Response]:
        if request.method == "tools/call":
            return _call(request, call_next)
        return _list(request, call_next) if request.method == "tools/list" else call_next(request)


async def _call(request: Request, send: Next) -> Response:
    call, exposure = request.call, request.call.exposure
    if call.identity.mirrored or call.mirror:
        _choose_headers(request)
    try:
        return await send(request)
    except RpcError as refusal:
        if refusal.code != jsonrpc.HEADER_MISMATCH or call.exposure > exposure:
            raise
        logger.warning(
            "Listing the tools and sending %r again: its headers were refused", request.label
        )
        lister = call.child()
        lister.options = call.options.changed({"cache": False, "on_progress": None})
        listing = Request("tools/list", None, request.headers, lister, True)
        try:
            await all_pages(listing, functools.partial(_list, send=send))
        except McpError:
            raise refusal from None
    _choose_headers(request)
    return await send(request)


def _choose_headers(request: Request) -> None:
    call, params = request.call, request.params or {}
    mirrored = call.identity.mirrored.get(params.get("name", "")) or tuple(
        ((argument,), headers.PARAM_PREFIX + name) for argument, name in (call.mirror or {}).items()
    )
    call.param_headers = headers.param_headers(mirrored, params.get("arguments"))


async def _list(request: Request, send: Next) -> Response:
    response = await send(request)
    known, tools = request.call.identity.mirrored, response.result.get("tools")
    # Most listings have no annotation, and one search of the bytes spares a walk of every schema.
    annotated = not response.content or headers.ANNOTATION.encode() in response.content
    if not isinstance(tools, list) or not (annotated or known):
        return response
    valid = []
    for tool in tools:
        name = tool.get("name") if isinstance(tool, dict) else None
        if isinstance(name, str):
            known.pop(name, None)
            try:
                if annotated and (mirrored := headers.mirrored_in(tool.get("inputSchema") or {})):
                    known[name] = mirrored
            except ValueError as invalid:
                shown = request.call.redactor().text(f"{name!r} out of the list: {invalid}")
                logger.warning("Left the tool %s", shown)
                continue
        valid.append(tool)
    response.result = {**response.result, "tools": valid}
    return response
