"""`.mcp.json`, as people keep it."""

import json
import sys
from pathlib import Path

import pytest

import mcpline
from mcpline import mcpjson

URL = "https://example.com/mcp"
ENTRY = json.dumps({"type": "http", "url": URL, "headers": {"X-Team": "Zoë's // /* team */"}})


def load(text, **environ):
    Path(".mcp.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    return mcpjson.load(environ=environ)


def entry(given, **environ):
    return load(json.dumps({"mcpServers": {"a": given}}), **environ)["a"]


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"a": ENTRY}}',
        '{"inputs": [], "servers": {"a": ENTRY}}',
        '{"mcpServers": {}, "servers": {"a": ENTRY}}',
        '{"a": ENTRY}',
        '\ufeff{"mcpServers": {"a": ENTRY}}',
        '\ufeff// ours\r\n{/* all */ "mcpServers": {\r\n"a": ENTRY, // one\r\n},\r\n} // end',
        '{"mcpServers": {"//": "one", "//": "two", "a": ENTRY}}',
    ],
)
def test_each_way_of_keeping_the_file_gives_the_same(text):
    servers = load(text.replace("ENTRY", ENTRY))
    assert dict(servers) == {"a": {"url": URL, "headers": {"X-Team": "Zoë's // /* team */"}}}


@pytest.mark.parametrize("key", ["httpUrl", "serverUrl"])
def test_other_names_for_the_url(key):
    assert entry({key: URL, "headers": None}) == {"url": URL, "headers": {}}


def test_variables_are_filled_in_once():
    headers = {"A": "Bearer ${KEY}", "B": "${env:KEY}", "C": "${EMPTY:-d}${ABSENT:-}", "D": "$KEY"}
    found = entry(
        {"url": "${BASE:-https://example.com}/mcp", "headers": headers}, KEY="${X}", EMPTY=""
    )
    assert found == {
        "url": URL,
        "headers": {"A": "Bearer ${X}", "B": "${X}", "C": "d", "D": "$KEY"},
    }


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"command": "npx", "args": ["${ABSENT}"]}, "stdio server, and mcpline speaks HTTP"),
        ({"type": "stdio"}, "mcpline speaks HTTP"),
        ({}, 'no "url"'),
        (URL, "must be an object"),
        ({"url": "example.com/hush"}, "http://"),
        ({"url": 5}, "http://"),
        ({"url": "${ABSENT}"}, "ABSENT is not set"),
        ({"url": URL, "headers": {"A": "hush ${EMPTY}"}}, "EMPTY is empty"),
        ({"url": URL, "headers": {"A": "${input:key}"}}, "Only an editor"),
        ({"url": URL, "headers": {"A": "hush ${OPEN"}}, "placeholder"),
        ({"url": URL, "headers": {"A": "hush\nB: b"}}, "header A"),
        ({"url": URL, "headers": {"A": "Bearer\xa0hush"}}, r"invisible character U\+00A0"),
        ({"url": URL, "headers": ["A: hush"]}, "headers must be a mapping"),
    ],
)
def test_an_unusable_entry_says_why_and_spoils_no_other(given, expected):
    servers = load(json.dumps({"servers": {"bad": given, "good": {"url": URL}}}), EMPTY="")
    with pytest.raises(ValueError, match=rf"'bad' in \.mcp\.json.*{expected}") as raised:
        servers["bad"]
    assert "hush" not in str(raised.value) + repr(servers)
    assert "bad" in servers
    assert servers["good"]["url"] == URL


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "it is empty"),
        ('{\n"servers": {\n"a": {} "b": {}}}', "line 3"),
        ("[]", "not a JSON object"),
        ('{"tools": []}', "mcpServers"),
        ('{"servers": [1]}', "mcpServers"),
        ('{"servers": {"a": {"url": "x"}, "a": {"url": "y"}}}', "'a' twice"),
        ('{"servers": {"a": {"url": "x"}, "a": {"url": "y"},}}', "'a' twice"),
        ('{"servers": {"a": {"url": "x"}}, "mcpServers": {"a": {"url": "y"}}}', "'a' twice"),
        ("{}".encode("utf-16"), "Save it as UTF-8"),
        ("// deep\n" + "[" * 10_000, "nested too deeply"),
    ],
    ids=range(10),
)
def test_an_unreadable_file_says_why(text, expected):
    with pytest.raises(ValueError, match=rf"\.mcp\.json cannot be read.*{expected}"):
        load(text)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(KeyError, match="It has: a"):
        load('{"servers": {"a": {}}}')["b"]


def test_only_comments_need_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "json5", None)
    assert entry({"url": URL})["url"] == URL
    with pytest.raises(ModuleNotFoundError, match=r"\[cli\]"):
        load("{} // a comment")


async def test_an_entry_is_settings_for_connect_or_a_container(awkward):
    settings = entry({"url": awkward, "headers": {"X-Team": "${TEAM}"}}, TEAM="ours")
    for client in (mcpline.connect(**settings), mcpline.Container(config=settings).client()):
        async with client as mcp:
            assert (await mcp.call_tool("header", {"name": "X-Team"})).text == "I got ours"
