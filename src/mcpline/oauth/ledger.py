"""The records of one account at one server, read from and written to a `TokenStore`."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any, Final, TypeVar

import attrs

from ..errors import AuthError
from ..protocol import jsonrpc
from ..protocol.loading import load
from ..protocol.misfit import Misfit
from .foreign import call
from .records import Latest, Registration, Tokens
from .stores import TokenKey, TokenStore

T = TypeVar("T")
VERSION: Final = 1
_STORE: Final = "The token store"


@attrs.frozen(repr=False, cache_hash=True)
class Ledger:
    """`key` holds what the user configured, so its issuer and client id may be empty.

    Equal ledgers lead to the same tokens, which makes a ledger the identity of its calls.
    """

    store: TokenStore = attrs.field(eq=id)
    key: TokenKey

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Keeps out everyone else who would change these tokens."""
        lock = self.store.lock(self.key)
        await call(_STORE, lock.__aenter__)
        try:
            yield
        finally:
            await call(_STORE, lock.__aexit__, None, None, None)

    async def tokens(self) -> Tokens | None:
        latest = await self._load(self._latest_key, Latest)
        return await self._load(self._tokens_key(latest), Tokens) if latest else None

    async def save_tokens(self, tokens: Tokens | None) -> None:
        """Replace or remove the tokens. The caller holds the lock."""
        before = await self._load(self._latest_key, Latest)
        after = Latest(tokens.issuer, tokens.client_id) if tokens else None
        if after:
            await self._save(self._tokens_key(after), tokens)
        if after != before:
            await self._save(self._latest_key, after)
            if before:
                await self._save(self._tokens_key(before), None)

    async def registration(self, issuer: str) -> Registration | None:
        return await self._load(self._registration_key(issuer), Registration)

    async def save_registration(self, issuer: str, registration: Registration | None) -> None:
        await self._save(self._registration_key(issuer), registration)

    @property
    def _latest_key(self) -> TokenKey:
        return attrs.evolve(self.key, kind=f"{self.key.kind}/latest")

    def _tokens_key(self, latest: Latest) -> TokenKey:
        return attrs.evolve(self.key, issuer=latest.issuer, client_id=latest.client_id)

    def _registration_key(self, issuer: str) -> TokenKey:
        return TokenKey("registration", self.key.resource, issuer, client_id="", account="")

    async def _load(self, key: TokenKey, cls: type[T]) -> T | None:
        record = await call(_STORE, self.store.load, key)
        if record is None:
            return None
        try:
            if load(record, dict[str, Any]).get("version") != VERSION:
                raise Misfit(f"expected {VERSION}; it may be from a later mcpline", ("version",))
            return load(record, cls)
        except Misfit as misfit:
            raise AuthError(
                f"The {key.kind} record in {_named(self.store)} is damaged ({misfit}) and was left "
                "as it is. Repair it, or delete it and sign in again."
            ) from None

    async def _save(self, key: TokenKey, value: Latest | Registration | Tokens | None) -> None:
        record = None
        if value is not None:
            fields = attrs.asdict(value, filter=lambda _, each: each is not None)
            record = jsonrpc.from_text(jsonrpc.to_text({"version": VERSION, **fields}))
        await call(_STORE, self.store.save, key, record)


def _named(store: TokenStore) -> str:
    return str(getattr(store, "path", "the token store"))
