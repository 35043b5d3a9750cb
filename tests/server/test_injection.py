import functools
import itertools
from typing import Annotated

import pytest
from dependency_injector import containers, providers
from dependency_injector.wiring import Closing, Provide, inject

EVENTS = []


async def connection():
    EVENTS.append("open")
    yield "connection"
    EVENTS.append("close")


class App(containers.DeclarativeContainer):
    greeting = providers.Object("Hello")
    database = providers.Resource(connection)


@pytest.fixture
def app():
    app = App()
    yield app
    app.unwire()


async def test_provided_parameters_are_injected_and_not_listed(server, mcp, app):
    @server.tool()
    async def plain(name: str, greeting: str = Provide[App.greeting]) -> str:
        return f"{greeting} {name}"

    @server.tool()
    def annotated(name: str, greeting: Annotated[str, Provide["greeting"]]) -> str:
        return f"{greeting} {name}"

    @server.tool()
    @inject
    async def decorated(name: str, greeting: str = Provide[App.greeting]) -> str:
        return f"{greeting} {name}"

    app.wire(modules=[__name__])
    for tool in await mcp.list_tools():
        assert list(tool.input_schema["properties"]) == ["name"]
        assert (await mcp.call_tool(tool.name, {"name": "Ada"})).text == "Hello Ada"
        with app.greeting.override("Hi"):
            assert (await mcp.call_tool(tool.name, {"name": "Ada"})).text == "Hi Ada"
        assert (await mcp.call_tool(tool.name, {"name": "Ada", "greeting": "Boo"})).is_error


async def test_a_closing_resource_lasts_one_call_even_of_a_sync_tool(server, mcp, app):
    @server.tool()
    def query(database=Closing[Provide[App.database]]) -> str:
        EVENTS.append(database)
        return "ok"

    app.wire(modules=[__name__])
    EVENTS.clear()
    assert (await mcp.call_tool("query")).text == "ok"
    assert EVENTS == ["open", "connection", "close"]


async def test_the_log_says_when_nothing_is_wired_or_bound(server, mcp, caplog):
    @server.tool()
    async def unwired(greeting: str = Provide[App.greeting]) -> str:
        return "It ran."

    class Unbound:
        @server.tool()
        async def method(self): ...

    assert (await mcp.call_tool("unwired")).is_error
    assert "Nothing provides greeting" in caplog.text
    assert (await mcp.call_tool("method")).is_error
    assert "Server.bind()" in caplog.text


async def test_methods_of_one_object(server, mcp):
    class Counter:
        count = 0

        @server.tool()
        async def add(self, n: int) -> int:
            self.count += n
            return self.count

        @server.resource("counter://value")
        def value(self) -> int:
            return self.count

        def describe(self) -> str:
            return f"It is {self.count}."

    counter = Counter()
    server.bind(counter)
    server.prompt()(counter.describe)
    assert [await mcp.call_tool("add", {"n": 2}, returns=int) for _ in range(2)] == [2, 4]
    assert await mcp.read_resource("counter://value", returns=int) == 4
    assert (await mcp.get_prompt("describe")).text == "It is 4."


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_provider_gives_an_object_for_each_call(server, mcp, app, is_async):
    class Orders:
        def __init__(self, serial):
            self.serial = serial

        @server.tool()
        async def which(self, greeting: str = Provide[App.greeting]) -> str:
            return f"{greeting} {self.serial}"

    async def build(serial):
        return Orders(serial)

    serials = providers.Callable(itertools.count().__next__)
    if is_async:
        provider = providers.Coroutine(build, serials)
        with pytest.raises(TypeError, match="add the class"):
            server.bind(provider)
        server.bind(provider, Orders)
    else:
        server.bind(provider := providers.Factory(Orders, serials))
    app.wire(modules=[__name__])
    assert [(await mcp.call_tool("which")).text for _ in range(2)] == ["Hello 0", "Hello 1"]
    with provider.override(providers.Object(Orders("fake"))):
        assert (await mcp.call_tool("which")).text == "Hello fake"


def test_a_misplaced_marker_never_becomes_an_argument(server):
    def rows(tenant: Annotated[str, Provide["tenant"]] | None = None): ...

    with pytest.raises(TypeError, match=r"'tenant'.*Annotated\[T, Provide"):
        server.tool()(rows)


async def test_an_inherited_method_never_runs_on_the_wrong_object(server, wire, caplog):
    class Table:
        def clear(self) -> str:
            return type(self).__name__

    class Drafts(Table): ...

    class Orders(Table): ...

    server.tool("clear_drafts")(Drafts.clear)
    server.bind(Drafts())
    server.bind(Orders())
    assert (await wire.call("clear_drafts")).result.get("isError")
    assert "Drafts and Orders" in caplog.text


async def test_a_decorated_function_never_runs_with_a_bare_marker(server, wire, caplog):
    async def is_admin(admin: bool = Provide["admin"]) -> bool:
        return bool(admin)

    @server.tool()
    @functools.wraps(is_admin)
    async def traced(**keywords):
        return await is_admin(**keywords)

    assert (await wire.call("is_admin")).result["isError"]
    assert "Nothing provides admin" in caplog.text


async def test_a_function_that_injects_can_be_declared_after_wiring(server, wire, app):
    @inject
    async def greet(greeting: str = Provide[App.greeting]) -> str:
        return greeting

    app.wire(modules=[__name__])
    server.tool()(greet)
    assert (await wire.call("greet")).text == "Hello"
