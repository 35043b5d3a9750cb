"""What is kept in a token store. Later releases must go on reading these fields."""

import re
from typing import Any

import attrs

from .clients import OAuthClient
from .proofs import is_dpop_key

fits_header = re.compile(r"[!-~]+").fullmatch


@attrs.frozen(repr=False)
class Registration:
    """A client from dynamic registration. `scopes` is None if the issuer did not limit them."""

    client_id: str
    redirect_uri: str
    client_secret: str | None = None
    auth_method: str | None = None
    scopes: tuple[str, ...] | None = None
    expires_at: float | None = None

    @property
    def client(self) -> OAuthClient:
        return OAuthClient(self.client_id, self.client_secret, self.auth_method)


@attrs.frozen(repr=False)
class Tokens:
    """One grant's tokens. Times are Unix times, and `scopes` are those that were asked for.

    A refresh token works only for its own client, so a dynamic one is kept with it.
    """

    issuer: str
    client_id: str
    access_token: str
    token_type: str = "Bearer"
    scopes: tuple[str, ...] = ()
    refresh_at: float | None = None
    expires_at: float | None = None
    refresh_token: str | None = None
    dpop_key: dict[str, Any] | None = None
    registration: Registration | None = None
    resource_metadata: str | None = None

    def __attrs_post_init__(self) -> None:
        if not fits_header(self.access_token) or self.token_type not in ("Bearer", "DPoP"):
            raise ValueError("access_token or token_type is not valid")
        if (self.dpop_key or self.token_type == "DPoP") and not is_dpop_key(self.dpop_key or {}):
            raise ValueError("dpop_key is not a private P-256 key")

    def is_due(self, now: float) -> bool:
        return self.refresh_at is not None and now >= self.refresh_at

    def is_expired(self, now: float) -> bool:
        return self.expires_at is not None and now >= self.expires_at


@attrs.frozen
class Latest:
    """Leads from what is configured to the key of the tokens, which needs discovery to be known."""

    issuer: str
    client_id: str
