"""Origin and Host checks, which keep other sites' pages away from the endpoint.

In DNS rebinding, a hostile page points its own name at this machine and is then "same origin".
So a name in Host counts only if it is listed, or if no browser can be behind the request.
"""

import functools
import ipaddress
from collections.abc import Iterable

from aiohttp import web

from .exchange import http_refusal


class Guard:
    """The hosts and origins that an endpoint trusts, besides addresses and `localhost`."""

    def __init__(self, hosts: Iterable[str], origins: Iterable[str]) -> None:
        self._hosts = {_name_in(each) for each in _listed(hosts)}
        self._origins = {each.lower().rstrip("/") for each in _listed(origins)}
        for origin in self._origins - {"*"}:
            if "://" not in origin:
                raise ValueError(f"The origin {origin!r} needs its scheme, such as https://.")
        self._trusts = functools.lru_cache(maxsize=256)(self._is_trusted)

    def check(self, request: web.Request, *, for_browsers: bool = False) -> None:
        """Raise a 403 `Refusal`. `for_browsers` is for a GET, which comes with no Origin."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        trusted = self._trusts(host)
        if not trusted and (self._hosts or for_browsers or _came_by_loopback(request)):
            raise http_refusal(403, "This Host is not allowed. Add it to allowed_hosts.")
        if origin is None or self._origins & {origin.lower(), "*"}:
            return
        if not (trusted and origin.lower().partition("://")[2] == host.lower()):
            raise http_refusal(403, "This Origin is not allowed. Add it to allowed_origins.")

    def _is_trusted(self, host: str) -> bool:
        name = _name_in(host)
        if name == "localhost" or name.endswith(".localhost") or _address(name):
            return True
        return any(
            name == each or (each == "*" or each.startswith("*.")) and name.endswith(each[1:])  # noqa: RUF021
            for each in self._hosts
        )


def _listed(values: Iterable[str]) -> list[str]:
    return [each.strip() for each in ([values] if isinstance(values, str) else values)]


def _name_in(host: str) -> str:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


@functools.lru_cache(maxsize=256)
def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _came_by_loopback(request: web.Request) -> bool:
    local = request.get_extra_info("sockname")
    address = _address(local[0]) if isinstance(local, tuple) else None
    return bool(address and address.is_loopback)
