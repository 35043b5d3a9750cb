"""The page in Chromium."""

import ast
import asyncio
import json
import re
import socket

import pytest
from aiohttp import web

from mcpline.codegen import Catalogue
from mcpline.server import Server
from tests.explorer.servers import (
    MARKUP,
    Place,
    app_for,
    cookie_login,
    exploring,
    markup_app,
    weather,
)
from tests.support.programs import data_file, serving

pytestmark = [pytest.mark.interop, pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]
both_generations = pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])


def expect(locator):
    from playwright.async_api import expect

    return expect(locator)


async def shows(page, selector, text):
    await expect(page.locator(selector)).to_contain_text(text)


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def choose(page, name, tab=None):
    if tab:
        await page.get_by_role("tab", name=tab).click()
    await page.locator("#entries").get_by_role("option", name=name, exact=True).click()


def field(page, name):
    return page.get_by_label(name, exact=True)


async def call(page, name, /, **arguments):
    await choose(page, name)
    for key, value in arguments.items():
        await field(page, key).fill(value)
    await press(page, "Call")


def fact(page, term):
    return page.locator("#facts div").filter(has=page.get_by_text(term, exact=True)).locator("dd")


async def settled(page):
    """Wait for the last of the lists."""
    await expect(page.locator("#tab-prompts .count")).not_to_be_empty()


async def test_the_handshake_is_shown_and_can_be_changed_and_ended(page):
    async with exploring(app_for(weather(sessions=True))) as address:
        await page.goto(address)
        await expect(fact(page, "Endpoint")).to_have_text(re.compile(r"http://127.0.0.1:\d+/mcp"))
        await expect(fact(page, "Server")).to_have_text("weather 1.4.0")
        await expect(fact(page, "Asked for")).to_have_text("2026-07-28")
        await expect(fact(page, "Agreed")).to_have_text("2026-07-28")
        await expect(fact(page, "Session")).to_have_text("stateless")
        await shows(page, "#detail", re.compile("Capabilities.*tools.*Temperatures are in Celsius"))
        await press(page, "End session")
        await shows(page, "#trouble", "no session to end")
        await expect(fact(page, "Session")).to_have_text("stateless")

        await page.select_option("#revision", "2025-06-18")
        await expect(fact(page, "Agreed")).to_have_text("2025-06-18")
        first = await fact(page, "Session").inner_text()
        await press(page, "Reconnect")
        await expect(fact(page, "Session")).to_have_text(re.compile(rf"^(?!{first})[\w-]{{20,}}$"))
        await press(page, "End session")
        await expect(fact(page, "Session")).to_have_text("ended")
        await expect(page.locator("#wire li.out", has_text="DELETE")).to_have_count(2)
        await press(page, "Refresh")
        await shows(page, "#state", "Connected")
        await expect(fact(page, "Session")).not_to_have_text("ended")


async def test_a_server_may_agree_on_another_revision(page):
    app = app_for(weather(revisions=["2025-03-26"]))
    async with exploring(app, protocol_version="2025-11-25") as address:
        await page.goto(address)
        await expect(fact(page, "Asked for")).to_have_text("2025-11-25")
        await expect(fact(page, "Agreed")).to_have_text("2025-03-26")


async def test_a_tool_has_badges_a_result_and_copies(page):
    async with exploring(app_for(weather()), auth="token-5f2c9d1e77") as address:
        await page.goto(address)
        badges = page.locator(".pane > .badges .badge")
        await choose(page, "delete_station")
        await expect(badges).to_have_text(["destructive"])
        await choose(page, "reading")
        await expect(badges).to_have_text(["read-only", "closed world", "structured output"])
        await call(page, "forecast", city="Oslo")
        await expect(badges).to_have_text(
            ["read-only", "idempotent", "open world", "structured output"]
        )
        await shows(page, ".outcome", re.compile(r'structured content.*"high": -2\.5', re.S))

        await press(page, "Copy as Python")
        await shows(page, ".snippet", "Copied")
        source = await page.evaluate("navigator.clipboard.readText()")
        assert ast.parse(source).body[-1].name == "forecast" and "city: str" in source
        await press(page, "Copy as curl")
        await shows(page, ".snippet", "curl -")
        script = await page.evaluate("navigator.clipboard.readText()")
        assert '{"city":"Oslo"}' in script and "$MCP_AUTHORIZATION" in script
        assert "5f2c9d1e77" not in script + await page.content()


async def test_the_form_and_the_json_view_hold_the_same_values(page):
    server = weather()
    async with exploring(app_for(server)) as address:
        await page.goto(address)
        await call(page, "add_station", latitude="1,5")
        await expect(page.locator(".field > .problem:visible")).to_have_text(
            ["This is required.", "Enter a number, such as 1.5.", "This is required."]
        )
        await expect(field(page, "name")).to_be_focused()
        for name, text in {"name": "Blindern", "latitude": "+059.9", "longitude": ".7"}.items():
            await field(page, name).fill(text)
        await press(page, "Add an item")
        await page.keyboard.type("roof")
        await field(page, "public").select_option("true")
        await press(page, "Call")
        await shows(page, ".outcome", "Added.")
        assert server.ran == [("Blindern", Place(59.9, 0.7), ["roof"], True)]

        await press(page, "JSON")
        raw = field(page, "Arguments as JSON")
        assert json.loads(await raw.input_value())["place"] == {"latitude": 59.9, "longitude": 0.7}
        await raw.fill("{broken")
        await press(page, "Form")
        await shows(page, ".arguments", "not valid JSON")
        place = {"longitude": "east", "latitude": 1.0, "near": {"latitude": 2, "near": {}}}
        odd = {"name": "", "place": place, "tags": [], "public": None, "__proto__": {"a": [1]}}
        await raw.fill(json.dumps(odd))
        await press(page, "Form")
        await press(page, "JSON")
        assert json.loads(await raw.input_value()) == odd


async def test_large_integers_keep_every_digit(page):
    server, large = weather(), 2**64 + 1
    async with exploring(app_for(server)) as address:
        await page.goto(address)
        await choose(page, "reading")
        await field(page, "id").fill(str(large))
        for name in ("JSON", "Form", "Call"):
            await press(page, name)
        await shows(page, ".outcome", f'"result": {large + 1}')
        await shows(page, "#wire", f'"id": {large}')
        await shows(page, "#wire", f'"result": {large + 1}')
    assert server.ran == [large]


async def test_results_show_media_links_and_failures(page):
    async with exploring(app_for(weather())) as address:
        await page.goto(address)
        await call(page, "bulletin")
        await expect(page.locator(".outcome img")).to_have_js_property("naturalWidth", 96)
        await expect(page.locator(".outcome audio")).to_have_js_property("duration", 1)
        await press(page, "Read from the server")
        await shows(page, ".outcome", "Readings are hourly.")
        await choose(page, "calibrate")
        for politely, text in {"true": "Tool error.*frozen", "false": "Failed.*No power"}.items():
            await field(page, "politely").select_option(politely)
            await press(page, "Call")
            await shows(page, ".outcome", re.compile(text))


@both_generations
async def test_progress_is_live_and_cancel_stops_the_tool(page, revision):
    server = weather(sessions=True)
    async with exploring(app_for(server), protocol_version=revision) as address:
        await page.goto(address)
        await call(page, "import_archive")
        await shows(page, ".outcome", "1 of 4 · Reading 2024")
        await choose(page, "forecast")
        await choose(page, "import_archive")
        await expect(page.get_by_role("progressbar")).to_have_js_property("value", 0.25)
        await press(page, "Cancel")
        await shows(page, ".outcome", "Cancelled")
        await server.stopped.wait()


@both_generations
async def test_questions_are_forms(page, revision):
    async with exploring(app_for(weather(sessions=True)), protocol_version=revision) as address:
        await page.goto(address)
        await call(page, "delete_station", name="Blindern")
        await shows(page, ".question", "Delete Blindern and its readings?")
        await press(page, "Accept")
        await shows(page, ".question", "This is required.")
        await field(page, "reason").fill("moved")
        await field(page, "notify").select_option("false")
        await press(page, "Accept")
        await shows(page, ".outcome", "Deleted: moved, notify=False")
        for choice, text in {"Decline": "Kept.", "Cancel": "Cancelled"}.items():
            await press(page, "Call")
            await expect(page.locator(".question")).to_be_focused()
            await press(page, choice)
            await shows(page, ".outcome", text)
            await expect(page.locator(".question")).to_have_count(0)


async def test_a_page_to_visit_opens_only_on_request_and_only_on_the_web(page):
    async def sign_in(request):
        referrers.append(request.headers.get("Referer"))
        return web.Response(text="Welcome")

    app, referrers = app_for(weather()), []
    app.router.add_get("/sign-in", sign_in)
    async with serving(app) as origin, exploring(origin + "/mcp") as address:
        await page.goto(address)
        await call(page, "link_account", url="javascript:window.hit=1")
        await shows(page, ".question", "will not open it")
        await expect(page.locator(".question :is(a, button)")).to_have_text(["Decline", "Dismiss"])
        await press(page, "Dismiss")
        await shows(page, ".outcome", "You chose cancel.")

        await call(page, "link_account", url=origin + "/sign-in")
        await shows(page, ".question .address", origin + "/sign-in")
        assert referrers == []
        async with page.context.expect_page() as opened:
            await press(page, "Open the page")
        other = await opened.value
        await shows(other, "body", "Welcome")
        assert (referrers, await other.evaluate("opener")) == ([None], None)
        await shows(page, ".outcome", "You chose accept.")


async def test_resources_templates_and_prompts_with_completions(page):
    async with exploring(app_for(weather())) as address:
        await page.goto(address)
        await choose(page, "notes", "Resources")
        await press(page, "Read")
        await shows(page, ".outcome", "Readings are hourly.")

        suggestions = page.get_by_role("listbox", name="Suggestions").get_by_role("option")
        await choose(page, "alerts", "Templates")
        await field(page, "city").press_sequentially("Ber")
        await expect(suggestions).to_have_text(["Bergen", "Berlin"])
        for key in ("ArrowUp", "Enter", "Enter"):
            await page.keyboard.press(key)
        await shows(page, ".outcome", "No alerts for Berlin.")

        await choose(page, "packing_list", "Prompts")
        await field(page, "style").fill("warm")
        await field(page, "city").fill("O")
        await expect(suggestions).to_have_text(["Oslo"])
        await suggestions.click()
        await press(page, "Get")
        await shows(page, ".outcome", "Pack warm for Oslo.")
        await shows(page, "#wire", re.compile(r'"context": {\s+"arguments": {\s+"style": "warm"'))


async def test_a_list_follows_the_server_and_keeps_what_was_typed(page):
    server = weather(sessions=True)
    async with exploring(app_for(server), protocol_version="2025-11-25") as address:
        await page.goto(address)
        await choose(page, "forecast")
        await field(page, "city").fill("Oslo")
        server.remove("tool", "reading")
        await expect(page.get_by_role("option", name="reading", exact=True)).to_have_count(0)
        await expect(field(page, "city")).to_have_value("Oslo")


async def test_the_wire_log_shows_retries_and_202s_and_is_filtered_and_saved(page):
    @web.middleware
    async def busy_once(request, handler):
        if refusals:
            return web.Response(status=refusals.pop(), headers={"Retry-After": "0"}, text="Busy")
        return await handler(request)

    refusals = [503]
    app = app_for(weather(), busy_once)
    async with exploring(app, protocol_version="2025-11-25") as address:
        await page.goto(address)
        await settled(page)
        heads = page.locator("#wire li:visible > details > summary")
        expected = [
            r"→initializePOST · [\d:]+ · #1",
            r"←initialize503text/plain · [\d.]+ m?s · #1",
            r"→initializeattempt 2",
            r"←initialize200application/json · [\d.]+ m?s · #2",
            r"→notifications/initialized",
            r"←notifications/initialized202",
            r"→tools/list",
        ]
        await expect(heads).to_contain_text(list(map(re.compile, expected)))
        sent = await page.locator("#wire pre").first.inner_text()
        assert sent == json.dumps(json.loads(sent), indent=2)

        await page.select_option("#wire-show", "failed")
        await expect(heads).to_have_text([re.compile("503"), re.compile("event stream405")])
        await page.select_option("#wire-show", "all")
        await page.fill("#wire-filter", "PROMPTS/list")
        await expect(heads).to_have_count(2)
        async with page.expect_download() as download:
            await press(page, "Save")
        out, back = json.loads((await (await download.value).path()).read_text())
        assert (out["message"]["method"], back["status"]) == ("prompts/list", 200)
        await page.fill("#wire-filter", "no such text")
        await shows(page, "#wire-state", "No message matches")
        await press(page, "Clear")
        await shows(page, "#wire-state", "No messages yet")


async def test_a_saved_catalogue_of_235_tools_is_searched_and_cannot_be_called(page):
    async with exploring(None, Catalogue.load(data_file("catalogues/azure.json"))) as address:
        await page.goto(address)
        await expect(page.locator(".entry")).to_have_count(235)
        await shows(page, "#trouble", "saved catalogue")
        await page.fill("#search", "BLOB upload")
        await expect(page.locator(".entry .name").first).to_have_text("storage_blob_upload")
        await choose(page, "storage_blob_upload")
        await expect(page.get_by_role("button", name="Call")).to_be_disabled()
        await shows(page, ".actions", "Calls need a live server.")
        await press(page, "Copy as Python")
        await shows(page, ".snippet", "async def storage_blob_upload")
        await page.fill("#search", "zzzz")
        await shows(page, "#list-state", "No tools match")


async def test_every_tool_of_the_public_catalogues_has_a_form(page):
    files = sorted(data_file("catalogues").glob("*.json"))
    tools = [tool for file in files for tool in json.loads(file.read_bytes())["tools"]]
    tools = list({tool["name"]: tool for tool in tools}.values())
    async with exploring(None, Catalogue({"tools": tools})) as address:
        await page.goto(address)
        await expect(page.locator(".entry")).to_have_count(len(tools))
        labels = await page.locator(".entry").evaluate_all(
            """rows => rows.map(row => {
                row.click();
                const labels = document.querySelectorAll(".arguments > * > * > * > .label > label");
                return [...labels].map(label => label.textContent).sort();
            })"""
        )
    assert labels == [sorted(tool["inputSchema"].get("properties", {})) for tool in tools]


async def test_whatever_a_server_sends_is_text(page):
    fetched, requests = [], []
    page.on("request", lambda request: fetched.append(request.url))

    async def is_text(selector):
        await shows(page, selector, MARKUP)
        await expect(page.locator("body :is(a, b, i, iframe, script, [src*=bait])")).to_have_count(
            0
        )

    async with exploring(markup_app(requests)) as address:
        await page.goto(address)
        await settled(page)
        for selector in ("h1", "#facts", "#detail", "#entries"):
            await is_text(selector)
        await shows(page, "#wire", json.dumps(MARKUP))
        await call(page, MARKUP, __proto__="mine")
        await is_text(".outcome")
        await shows(
            page, ".outcome", re.compile('"nan": "NaN".*javascript:.*not valid Base64', re.S)
        )
        await expect(page.locator(".outcome img")).to_have_js_property("naturalWidth", 96)
        assert requests[-1]["params"]["arguments"] == {"__proto__": "mine"}
        await press(page, "Copy as curl")
        await shows(page, ".snippet", "<script>")
        for tab, verb in {"Resources": "Read", "Templates": "Read", "Prompts": "Get"}.items():
            await choose(page, MARKUP, tab)
            if tab != "Resources":
                await page.locator(".pane").get_by_role("combobox").focus()
                await is_text(".suggestions")
                await page.locator(".suggestions > div").click()
            await press(page, verb)
            await is_text(".outcome")
        assert await page.evaluate("window.hit") is None
    assert [url for url in fetched if not url.startswith((address, "data:"))] == []


async def test_a_question_in_markup_is_text(page):
    async with exploring(app_for(weather())) as address:
        await page.goto(address)
        await call(page, "delete_station", name=MARKUP)
        await shows(page, ".question", MARKUP)
        await expect(page.locator(".question :is(img, b, script)")).to_have_count(0)


async def test_a_server_cannot_reverse_text_and_its_values_go_back_unchanged(page):
    server, name = Server("files"), "report\u202efdp.exe"

    @server.prompt(description=name)
    async def show(file: str) -> str:
        return f"{file} is {'the same' if file == name else 'another'}."

    @server.completion("show", "file")
    async def files(typed: str) -> list[str]:
        return [name]

    async with exploring(app_for(server)) as address:
        await page.goto(address)
        await choose(page, "show", "Prompts")
        await field(page, "file").focus()
        await shows(page, ".suggestions", r"report\u202efdp.exe")
        for key in ("ArrowDown", "Enter", "Enter"):
            await page.keyboard.press(key)
        await shows(page, ".outcome", r"report\u202efdp.exe is the same.")
        assert "\u202e" not in await page.inner_text("body")


async def test_a_json_field_names_the_type_that_it_takes(page):
    tool = {"name": "tag", "inputSchema": {"properties": {"labels": {"type": "object"}}}}
    async with exploring(None, Catalogue({"tools": [tool]})) as address:
        await page.goto(address)
        await choose(page, "tag")
        await shows(page, ".field .type", "JSON object")
        await expect(field(page, "labels")).to_have_attribute("placeholder", '{"key": "value"}')


async def test_empty_loading_and_error_states_say_what_is_going_on(page):
    @web.middleware
    async def gate(request, handler):
        if await answers.get() == "refuse":
            raise web.HTTPUnauthorized
        answers.put_nowait("serve")
        return await handler(request)

    answers = asyncio.Queue()
    async with exploring(app_for(Server("bare"), gate)) as address:
        await page.goto(address)
        await shows(page, "#list-state", "Connecting…")
        await shows(page, "#detail", "Shaking hands")
        answers.put_nowait("refuse")
        await shows(page, "#trouble", "The server refused the credentials")
        await shows(page, "#state", "Not connected")
        answers.put_nowait("serve")
        await press(page, "Try again")
        await shows(page, "#list-state", "The server lists no tools.")
        await page.get_by_role("tab", name="Prompts").click()
        await shows(page, "#list-state", re.compile("does not announce prompts|lists no prompts"))
    await shows(page, "#trouble", "The explorer does not answer")


async def test_refresh_after_a_failed_handshake_connects(page):
    @web.middleware
    async def gate(request, handler):
        if refusals:
            raise refusals.pop()
        return await handler(request)

    refusals = [web.HTTPUnauthorized()]
    async with exploring(app_for(weather(), gate)) as address:
        await page.goto(address)
        await shows(page, "#state", "Not connected")
        await press(page, "Refresh")
        await call(page, "forecast", city="Oslo")
        await shows(page, ".outcome", "snow")
        await settled(page)


async def test_a_server_that_is_down_is_named(page):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/mcp"
        async with exploring(url, max_attempts=1, connect_timeout=1) as address:
            await page.goto(address)
            await shows(page, "#trouble", f"Could not connect to {url}")
            await shows(page, "#wire", "no answer")


async def test_it_works_by_keyboard_alone(page):
    async with exploring(app_for(weather())) as address:
        await page.goto(address)
        await settled(page)
        await page.keyboard.type("/station")
        for key in ("ArrowDown", "ArrowDown", "Enter", "X", "Enter"):
            await page.keyboard.press(key)
        await expect(page.locator(".question")).to_be_focused()
        for key in ("Tab", "Tab", "Tab", "y", "Enter"):
            await page.keyboard.press(key)
        await shows(page, ".outcome", "Deleted: y")
        await expect(field(page, "name")).to_be_focused()
        for key in ("Shift+Tab", "/", "Shift+Tab", "ArrowRight"):
            await page.keyboard.press(key)
        await expect(page.get_by_role("tab", selected=True)).to_contain_text("Resources")


async def test_enter_sends_a_form_without_fields_and_a_held_enter_sends_nothing(page):
    async with exploring(app_for(weather())) as address:
        await page.goto(address)
        await settled(page)
        for search in ("packing", "whoami"):
            await page.get_by_role("tab", name="Tools" if search == "whoami" else "Prompts").click()
            await page.fill("#search", search)
            for _ in range(3):
                await page.keyboard.down("Enter")
            await page.keyboard.up("Enter")
            await expect(page.locator(".pane .problem:visible, .outcome > *")).to_have_count(0)
        await page.keyboard.press("Enter")
        await shows(page, ".outcome", "Done")


async def test_it_follows_the_colour_scheme_and_fits_a_narrow_window(page):
    async with exploring(markup_app([])) as address:
        await page.goto(address)
        await call(page, MARKUP)
        await shows(page, ".outcome", "Done")
        for scheme, colour in {"light": "rgb(255, 255, 255)", "dark": "rgb(20, 23, 28)"}.items():
            await page.emulate_media(color_scheme=scheme)
            await expect(page.locator("body")).to_have_css("background-color", colour)
        for width in (320, 800, 1200):
            await page.set_viewport_size({"width": width, "height": 700})
            for selector in ("html", "#work", "#entries", "#wire-entries"):
                overflow = "node => node.scrollWidth - node.clientWidth"
                assert await page.locator(selector).evaluate(overflow) == 0, (width, selector)


async def test_mounted_it_calls_as_each_visitor(new_page):
    users = {"sid-ann-4471b9e0": "ann", "sid-bob-92d0c3aa": "bob"}
    async with serving(app_for(weather(), cookie_login(users), explorer=True)) as origin:
        for sid, name in users.items():
            page = await new_page()
            cookie = {"name": "sid", "value": sid, "url": origin, "httpOnly": True}
            await page.context.add_cookies([cookie])
            await page.goto(origin + "/mcp/explorer")
            await expect(fact(page, "Endpoint")).to_have_text(origin + "/mcp")
            await call(page, "whoami")
            await shows(page, ".outcome", f'"user": "{name}"')
            assert "sid-" not in await page.content()
        users.clear()
        await press(page, "Call")
        await shows(page, ".outcome", "no longer signed in")


async def test_server_everything(page, everything_url):
    async with exploring(everything_url) as address:
        await page.goto(address)
        await expect(fact(page, "Asked for")).to_have_text("2026-07-28, then 2025-11-25")
        await expect(fact(page, "Session")).to_have_text(re.compile(r"[0-9a-f-]{36}"))
        await call(page, "get-sum", a="2", b="3.5")
        await shows(page, ".outcome", "5.5")
        await call(page, "get-tiny-image")
        await expect(page.locator(".outcome img")).to_have_js_property("naturalWidth", 20)
        await call(page, "trigger-long-running-operation", duration="30", steps="300")
        await shows(page, ".outcome", "of 300")
        await press(page, "Cancel")
        await shows(page, "#wire", "notifications/cancelled")

        await call(page, "trigger-elicitation-request")
        await page.locator(".question textarea").first.fill("Ada")
        await press(page, "Accept")
        await shows(page, ".outcome", "Name: Ada")

        await choose(page, "completable-prompt", "Prompts")
        await field(page, "department").fill("Eng")
        await page.get_by_role("option", name="Engineering").click()
        await field(page, "name").focus()
        await page.get_by_role("option", name="Alice").click()
        await press(page, "Get")
        await shows(page, ".outcome", re.compile("Alice.*Engineering"))
        await choose(page, "Dynamic Text Resource", "Templates")
        await field(page, "resourceId").fill("7")
        await page.keyboard.press("Enter")
        await shows(page, ".outcome", "Resource 7")
