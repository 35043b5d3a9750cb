"""A token store in Redis, so that the replicas of a service share tokens and refresh once.

    store = RedisStore("redis://localhost:6379")
    auth = ClientCredentials(client_id=..., client_secret=..., issuer=..., store=store)

The records hold secrets: give the database a password, and use rediss:// across a network.
"""

import json
from contextlib import AbstractAsyncContextManager
from typing import Any

from redis.asyncio import Redis

from mcpline.oauth import TokenKey

#: Longer than a token request can take. It frees the lock of a replica that died.
LOCK_SECONDS = 90


class RedisStore:
    """A `mcpline.oauth.TokenStore`."""

    def __init__(self, url: str, prefix: str = "mcpline") -> None:
        self._redis = Redis.from_url(url)
        self._prefix = prefix

    async def load(self, key: TokenKey) -> dict[str, Any] | None:
        text = await self._redis.get(self._name("record", key))
        return None if text is None else json.loads(text)

    async def save(self, key: TokenKey, record: dict[str, Any] | None) -> None:
        if record is None:
            await self._redis.delete(self._name("record", key))
        else:
            await self._redis.set(self._name("record", key), json.dumps(record))

    def lock(self, key: TokenKey) -> AbstractAsyncContextManager[Any]:
        return self._redis.lock(self._name("lock", key), timeout=LOCK_SECONDS, sleep=0.02)

    async def aclose(self) -> None:
        await self._redis.aclose()

    def _name(self, purpose: str, key: TokenKey) -> str:
        return f"{self._prefix}:{purpose}:{key.digest}"
