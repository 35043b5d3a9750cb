"""The official Python SDK as its own authorization server: `python official_server.py PORT`."""

import secrets
import sys
import time

import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken


class Provider:
    """Keeps everything in memory, and agrees to every sign-in."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        self.codes[code] = provider.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **dict(params)
        )
        back = str(params.redirect_uri)
        return provider.construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, grant, scopes=None):
        facts = {"client_id": client.client_id, "scopes": grant.scopes, "resource": grant.resource}
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = provider.AccessToken(token=access, **facts)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **facts)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code


origin, tokens = f"http://127.0.0.1:{sys.argv[1]}", Provider()
settings = AuthSettings(
    issuer_url=origin,
    resource_server_url=origin + "/mcp",
    validate_token_resource=True,
    required_scopes=["read"],
    client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["read"]),
)
server = MCPServer("protected", auth=settings, auth_server_provider=tokens)


@server.tool()
def spend() -> str:
    """Revoke the caller's access token, and return it."""
    return tokens.access.pop(get_access_token().token).token


uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(sys.argv[1]))
