// Drives tests/server/test_interop.py's server with the official TypeScript client.
// Usage: node official-client.mjs URL legacy|auto. It prints what it saw, as JSON.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [url, mode] = process.argv.slice(2);
const client = new Client(
  { name: "interop", version: "1" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } },
);
client.setRequestHandler("elicitation/create", () => ({
  action: "accept",
  content: { value: true },
}));
const changed = new Promise((resolve) =>
  client.setNotificationHandler("notifications/tools/list_changed", () => resolve(true)),
);
await client.connect(new StreamableHTTPClientTransport(new URL(url)));

const progress = [];
const call = (name, args, options) => client.callTool({ name, arguments: args }, options);
const onprogress = (update) => progress.push(update.progress);
const seen = { version: client.getNegotiatedProtocolVersion(), progress };
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
seen.forecast = (await call("forecast", { city: "Tromsø" }, { onprogress })).structuredContent;
seen.invalid = (await call("forecast", { city: "Oslo", days: "two" })).isError;
seen.deleted = (await call("delete", { path: "a.txt" })).content[0].text;
seen.resource = (await client.readResource({ uri: "weather://Oslo" })).contents[0].text;
const prompt = await client.getPrompt({ name: "advise", arguments: { tone: "dry" } });
seen.prompt = prompt.messages[0].content.text;
const ref = { type: "ref/prompt", name: "advise" };
const completed = await client.complete({ ref, argument: { name: "tone", value: "w" } });
seen.completion = completed.completion.values;
if (mode === "auto") {
  await client.listen({ toolsListChanged: true });
  await call("announce", {});
  seen.changed = await changed;
}
await client.close();
console.log(JSON.stringify(seen));
