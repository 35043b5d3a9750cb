"""What a return annotation does not declare is not sent."""

import dataclasses

import pytest

from mcpline import CallToolResult, ImageContent, ResourceContents


@dataclasses.dataclass
class Public:
    id: int


@dataclasses.dataclass
class Private(Public):
    password: str


@dataclasses.dataclass
class Entity:
    id: int
    __hash__ = None

    def __eq__(self, other):
        return self.id == other.id


@dataclasses.dataclass(eq=False)
class PrivateEntity(Entity):
    password: str


@pytest.mark.parametrize(
    ("kind", "hint", "cls"),
    [
        ("tool", Public | CallToolResult, Private),
        ("tool", Public | list[ImageContent] | None, Private),
        ("tool", Entity, PrivateEntity),
        ("resource", Public | ResourceContents, Private),
        ("prompt", Public, Private),
    ],
)
async def test_undeclared_fields_stay_behind(server, wire, kind, hint, cls):
    def user() -> hint:
        return cls(1, "hunter2")

    getattr(server, kind)("a://user" if kind == "resource" else "user")(user)
    method = {"tool": "tools/call", "resource": "resources/read", "prompt": "prompts/get"}[kind]
    answer = await wire.ask(method, {"uri": "a://user"} if kind == "resource" else {"name": "user"})
    assert '{"id":1}' in str(answer.result)
    assert "hunter2" not in str(answer.result)


async def test_an_object_is_not_sent_for_text(server, wire):
    @server.tool()
    def name() -> str:
        return Private(1, "hunter2")

    answer = await wire.call("name")
    assert answer.result["isError"]
    assert "hunter2" not in str(answer.result)
