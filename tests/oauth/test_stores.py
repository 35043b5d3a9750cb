"""The token file: its format, its safety, and sharing it between processes."""

import asyncio
import json
import os
import stat
from pathlib import Path

import pytest

import mcpline
from mcpline.oauth import AuthorizationCode, FileStore, MemoryStore, TokenKey
from mcpline.oauth.ledger import Ledger
from tests.oauth.helpers import call, everything_in, person
from tests.oauth.replicas import race

SAVED = Path(__file__).with_name("tokens-v1.json").read_text()
KEY = TokenKey("authorization_code", "https://mcp.example/mcp", "", "", "ada")
OTHER = TokenKey("authorization_code", "https://mcp.example/mcp", "", "", "bob")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "tokens.json"


@pytest.fixture(params=["memory", "file"])
def store(request, file):
    return MemoryStore() if request.param == "memory" else FileStore(file)


async def test_records_are_kept_apart_and_can_be_removed(store):
    assert await store.load(KEY) is None
    await store.save(KEY, {"a": "é"})
    await store.save(OTHER, {"b": 2})
    assert await store.load(KEY) == {"a": "é"}
    await store.save(KEY, None)
    assert [await store.load(KEY), await store.load(OTHER)] == [None, {"b": 2}]


async def test_a_lock_admits_one_holder_and_survives_a_cancelled_waiter(store):
    async def enter(key):
        async with store.lock(key):
            return "entered"

    async with store.lock(KEY):
        cancelled, patient = asyncio.create_task(enter(KEY)), asyncio.create_task(enter(KEY))
        assert await enter(OTHER)
        await asyncio.sleep(0.05)
        cancelled.cancel()
        assert not patient.done()
    assert await patient == await enter(KEY)


def test_a_keys_digest_never_changes():
    assert KEY.digest == "1bea8abbb79858c8f7744662b74cbcb0f65fd2eaa17de274595b61b1b2c3f024"


@pytest.mark.parametrize(
    "data",
    [SAVED.encode(), SAVED.replace("\n", "\r\n").encode("utf-8-sig"), SAVED.encode("utf-16")],
    ids=["as written", "from Notepad", "from PowerShell"],
)
async def test_a_version_1_file_opens_whole(file, data):
    file.write_bytes(data)
    ledger = Ledger(FileStore(file), KEY)
    tokens = await ledger.tokens()
    assert (tokens.access_token, tokens.refresh_token) == ("sample-access", "sample-refresh")
    assert tokens.registration == await ledger.registration("https://auth.example")
    await ledger.save_tokens(tokens)
    await ledger.save_registration("https://auth.example", tokens.registration)
    assert json.loads(file.read_bytes()) == json.loads(SAVED)


async def test_only_the_owner_can_read_the_default_file(server, tmp_path):
    store = FileStore()
    assert store.path.is_relative_to(tmp_path.resolve())
    await call(server, person(store=store))
    assert stat.S_IMODE(store.path.stat().st_mode) == 0o600
    assert stat.S_IMODE(store.path.parent.stat().st_mode) == 0o700
    assert sorted(os.listdir(store.path.parent)) == ["tokens.json", "tokens.json.locks"]


async def test_a_link_to_the_file_stays_a_link(file, tmp_path):
    link = tmp_path / "link"
    link.symlink_to(file)
    await FileStore(link).save(KEY, {})
    assert link.is_symlink()
    assert await FileStore(file).load(KEY) == {}


async def test_writers_lose_none_of_each_others_records(file):
    keys = [TokenKey("kind", "resource", "issuer", "client", str(n)) for n in range(10)]
    await asyncio.gather(*(FileStore(file).save(each, {}) for each in keys))
    assert len(json.loads(file.read_bytes())["entries"]) == 10


async def test_a_failed_write_leaves_the_old_file(file, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    file.write_text(SAVED)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(mcpline.AuthError, match="No space left"):
        await FileStore(file).save(OTHER, {})
    assert file.read_text() == SAVED
    assert sorted(os.listdir(file.parent)) == ["tokens.json", "tokens.json.locks"]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (SAVED[:-40].encode(), "not JSON at line"),
        (b"\xff\xfe\xfd", "not JSON text"),
        (b"[" * 200_000, "not JSON"),
        (b"[]", "expected an object"),
        (b'{"mcpServers": {}}', "version: is missing"),
        (b'{"version": 1, "entries": [{"key": 3}]}', r"entries\[0\].key"),
        (SAVED.replace('"version": 1', '"version": 2', 1).encode(), "Upgrade mcpline"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_damaged_file_is_reported_and_left_alone(server, file, data, reason):
    file.write_bytes(data)
    store = FileStore(file)
    with pytest.raises(mcpline.AuthError, match=reason) as caught:
        await call(server, AuthorizationCode(store=store))
    assert str(store.path) in str(caught.value)
    assert "sample-" not in everything_in(caught.value)
    with pytest.raises(mcpline.AuthError, match=reason):
        await store.save(KEY, {})
    assert file.read_bytes() == data


@pytest.mark.parametrize(
    "change",
    [{"version": 2}, {"access_token": None}, {"access_token": "a\nb"}, {"dpop_key": {"d": 1}}],
)
async def test_a_damaged_record_is_reported_and_left_alone(server, file, change):
    await call(server, person(store=FileStore(file)))
    document = json.loads(file.read_bytes())
    [record] = [each["record"] for each in document["entries"] if "access_token" in each["record"]]
    record.update(change)
    file.write_text(json.dumps(document))
    with pytest.raises(mcpline.AuthError, match=r"tokens\.json is damaged"):
        await call(server, person(store=FileStore(file)))
    assert json.loads(file.read_bytes()) == document


async def test_two_processes_spend_a_single_use_refresh_token_once(server, authority, file):
    await call(server, person(store=FileStore(file)))
    await race(server, "mcpline.oauth:FileStore", file)
    assert authority.grant_types == ["authorization_code", "refresh_token"]
