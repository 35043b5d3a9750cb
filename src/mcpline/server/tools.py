"""A declared tool: its listing, and the way from arguments to a result."""

import json
import logging
import types
from typing import Any, Final, TypeAlias, get_args

from ..errors import RpcError, ToolError
from ..protocol import fields, headers
from ..protocol.dumping import dump, dumper
from ..protocol.jsonrpc import Json, to_text
from ..protocol.loading import loader
from ..protocol.misfit import Misfit
from ..protocol.models import CallToolResult, Content, TextContent, Tool
from ..protocol.schemas import object_schema, schema_of
from .call import Call
from .functions import Function

logger = logging.getLogger("mcpline.server")

#: A result, or the members of one as JSON text, which saves encoding a large value twice.
Result: TypeAlias = Json | str

BLOCKS: Final = get_args(Content)
_to_readable = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def readable(value: Any, text: str) -> str:
    """`text`, the JSON of `value`, with every script's letters as they are: models read it."""
    return _to_readable(value) if "\\u" in text else text


def failure(text: str) -> Json:
    result: Json = dump(CallToolResult([TextContent(text)], is_error=True))
    return result


class Output:
    """Turns what a tool returns into its result.

    Text and content blocks are sent as they are. Any other value is structured content, inside
    `{"result": ...}` unless it is always an object, since legacy revisions allow nothing else.
    """

    def __init__(self, hint: Any, wrap: bool | None = None) -> None:
        self.schema: Json | None = None
        self._dump, self._check, self._wrap = dumper(hint), loader(Any), wrap
        self._is_none = fields.members(hint) == [types.NoneType]
        if self._is_none or (not wrap and not _is_structured(hint)):
            return
        self.schema = schema_of(hint, output=True)
        # A pydantic model may dump what it cannot load, and has checked its own values.
        if self.schema == schema_of(hint):
            self._check = loader(hint)
        is_object = all(schema_of(each).get("type") == "object" for each in fields.members(hint))
        self._wrap = not is_object if wrap is None else wrap
        if self._wrap:
            self.schema = object_schema([fields.make_field("result", hint)], output=True)
        elif is_object:
            self.schema["type"] = "object"

    def result(self, value: Any) -> Result:
        if value.__class__ is CallToolResult:
            return dump(value)  # type: ignore[no-any-return]
        if self.schema is None:
            if value.__class__ is str:
                return f'"content":[{{"type":"text","text":{to_text(value)}}}]'
            if value is None or self._is_none:
                return '"content":[]'
            if (blocks := _blocks(value)) is not None:
                return {"content": dump(blocks)}
        data = self._dump(value)
        try:
            self._check(data)
        except Misfit as misfit:
            raise TypeError(f"The result does not fit the return annotation: {misfit}") from None
        text = to_text(data)
        block = text if data.__class__ is str else to_text(readable(data, text))
        if self._wrap or (self._wrap is None and data.__class__ is not dict):
            text = f'{{"result":{text}}}'
        return f'"content":[{{"type":"text","text":{block}}}],"structuredContent":{text}'


def _is_structured(hint: Any) -> bool:
    options = fields.members(hint)
    items = [
        i for o in options if fields.is_list(o) for a in get_args(o) for i in fields.members(a)
    ]
    return options != [str] and not (
        Any in options or any(each in (CallToolResult, *BLOCKS) for each in options + items)
    )


def _blocks(value: Any) -> list[Any] | None:
    items = value if isinstance(value, list | tuple) else [value]
    if not any(issubclass(cls, BLOCKS) for cls in set(map(type, items))):
        return None
    blocks = [TextContent(each) if isinstance(each, str) else each for each in items]
    if not all(isinstance(each, BLOCKS) for each in blocks):
        raise TypeError("A list of content blocks can hold only blocks and strings.")
    return blocks


class ToolEntry:
    """A tool. `declared` has what its decorator was given; the function supplies the rest."""

    def __init__(self, function: Function, declared: Tool, wrap: bool | None = None) -> None:
        self.function = function
        self.name = declared.name
        self.read_only = bool(declared.annotations and declared.annotations.read_only_hint)
        self._output = Output(function.returns, wrap)
        # An empty list of blocks is no content, where an empty list of values is a value.
        self._lists_blocks = self._output.schema is None and fields.is_list(function.returns)
        if not declared.input_schema:
            declared.input_schema = object_schema(function.parameters)
            declared.input_schema.setdefault("additionalProperties", False)
        declared.output_schema = declared.output_schema or self._output.schema
        declared.description = declared.description or function.description
        try:
            self.mirrored = headers.mirrored_in(declared.input_schema)
        except ValueError as invalid:
            raise TypeError(f"The tool {self.name!r} cannot be declared: {invalid}.") from None
        self.listing: Json = dump(declared)

    async def run(self, call: Call, arguments: Json, *, as_text: bool = False) -> Result:
        function = self.function
        try:
            keywords = function.load_text(arguments) if as_text else function.load(arguments)
        except Misfit as misfit:
            return failure(f"Invalid arguments for {self.name}: {misfit}")
        try:
            value = await function.call(call, keywords)
            return self._output.result(None if self._lists_blocks and not value else value)
        except ToolError as error:
            return dump(error.result) | {"isError": True}  # type: ignore[no-any-return]
        except RpcError:
            raise
        except Exception:
            logger.exception("The tool %s failed.", self.name)
            return failure(f"The tool {self.name} failed. The server's log has the cause.")
