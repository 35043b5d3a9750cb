"""mcpline's client for the official conformance suite: `python client.py URL`.

The suite names the scenario in MCP_CONFORMANCE_SCENARIO, and gives what a user would have
configured in MCP_CONFORMANCE_CONTEXT. The client is not told the revision: it finds that out.
"""

import asyncio
import hashlib
import json
import os
import sys
import urllib.request

import mcpline
from mcpline import oauth

SCENARIO = os.environ.get("MCP_CONFORMANCE_SCENARIO", "")
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))

SKILLS = "io.modelcontextprotocol/skills"
SAMPLE_VALUES = {"number": 2, "integer": 3, "boolean": True, "string": "text"}


async def browse(url):
    """Stand in for the browser: the suite's servers redirect straight back."""
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    (await asyncio.to_thread(browser.open, url)).close()


def authorization():
    if not SCENARIO.startswith("auth/"):
        return None
    options = {name: CONTEXT.get(name) for name in ("client_id", "client_secret", "issuer")}
    # Most scenarios hand out a secret without naming its issuer.
    options["trust_first_issuer"] = True
    match SCENARIO.removeprefix("auth/"):
        case "client-credentials-basic":
            return oauth.ClientCredentials(**options)
        case "client-credentials-jwt":
            return oauth.ClientCredentials(
                private_key=CONTEXT["private_key_pem"],
                signing_algorithm=CONTEXT.get("signing_algorithm"),
                **options,
            )
        case "wif-jwt-bearer":
            return oauth.JwtBearer(assertion=CONTEXT["valid_jwt"], **options)
        case "enterprise-managed-authorization":
            return oauth.EnterpriseManaged(
                id_token=CONTEXT["idp_id_token"],
                idp_issuer=CONTEXT["idp_issuer"],
                idp_client_id=CONTEXT["idp_client_id"],
                **options,
            )
        case "basic-cimd":
            # Here the suite only compares this URL. Another scenario would try to fetch it.
            options["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    return oauth.AuthorizationCode(redirect=browse, **options)


def required_values(schema):
    properties = schema.get("properties", {})
    return {name: SAMPLE_VALUES[properties[name]["type"]] for name in schema.get("required", [])}


def accept(request):
    """Fill in what a form requires, and leave the rest to its defaults."""
    return mcpline.ElicitResult("accept", required_values(request.requested_schema))


def sample(request):
    return mcpline.SamplingResult(mcpline.TextContent("text"), model="none")


async def call_every_tool(mcp):
    tools = await mcp.list_tools()
    await asyncio.gather(*(mcp.call_tool(t.name, required_values(t.input_schema)) for t in tools))


async def list_tools(mcp):
    await mcp.list_tools()


async def make_given_calls(mcp):
    await mcp.list_tools()
    for call in CONTEXT["toolCalls"]:
        await mcp.call_tool(call["name"], call["arguments"])


async def use_everything(mcp):
    await call_every_tool(mcp)
    for resource in await mcp.list_resources():
        await mcp.read_resource(resource.uri)
    for prompt in await mcp.list_prompts():
        await mcp.get_prompt(prompt.name)


async def echo_schema(mcp):
    schemas = {tool.name: tool.input_schema for tool in await mcp.list_tools()}
    await mcp.call_tool("json_schema_echo", {"schema": schemas["json_schema_2020_12_tool"]})


async def list_skills(mcp):
    return (await mcp.request("skills/list", {}, returns=dict))["skills"]


async def load_skills(mcp):
    """mcpline has no skills API. This is what a host would build on `request`."""
    for skill in await list_skills(mcp):
        for file in sorted(skill["resources"], key=lambda file: file["uri"] != skill["uri"]):
            text = (await mcp.read_resource(file["uri"])).contents[0].text
            data = text.encode()
            digest = "sha256:" + hashlib.sha256(data).hexdigest()
            if (len(data), digest) != (file["size"], file["digest"]):
                sys.exit(f"{file['uri']} is not the file that was listed")
            if file["uri"] == skill["uri"] and frontmatter(text) != skill["frontmatter"]:
                sys.exit(f"{file['uri']} has other frontmatter than was listed")


def frontmatter(text):
    """The flat `name: value` lines that the suite's skills start with."""
    return dict(line.split(": ", 1) for line in text.split("---\n")[1].splitlines())


WORK = {
    "http-custom-headers": make_given_calls,
    "http-standard-headers": use_everything,
    "json-schema-2020-12-preservation": echo_schema,
    "json-schema-ref-no-deref": list_tools,
    "request-metadata": list_tools,
    "sep-2640-client-no-prefetch": list_skills,
    "sep-2640-client-verify-digest": load_skills,
    "sep-2640-client-verify-frontmatter": load_skills,
    "sep-2640-client-verify-size": load_skills,
}


def settings():
    if SCENARIO == "request-metadata":
        return {"on_elicit": accept, "on_sample": sample, "roots": [mcpline.Root("file:///srv")]}
    if SCENARIO.startswith(("elicitation-", "sep-2322-")):
        return {"on_elicit": accept}
    if SCENARIO.startswith("sep-2640-"):
        return {"capabilities": {"extensions": {SKILLS: {}}}}
    return {}


async def main(url):
    async with mcpline.connect(url, auth=authorization(), **settings()) as mcp:
        await WORK.get(SCENARIO, call_every_tool)(mcp)


if __name__ == "__main__":
    try:
        asyncio.run(main(sys.argv[1]))
    except mcpline.McpError as error:
        sys.exit(f"{type(error).__name__}: {error}")
