// Calls every tool, reads every resource and gets every prompt of a server with the
// TypeScript SDK's client, and prints what the client made of each. It reads the
// server's endpoint on stdin; results_test.go judges the report.

import { text } from "node:stream/consumers";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

type Endpoint = { transport: "stdio"; command: string; args: string[] } | { transport: "http"; url: string };

/** Returns a result as JSON, or "thrown: " and the error. */
async function settle(result: Promise<unknown>): Promise<string> {
  try {
    return JSON.stringify(await result);
  } catch (error) {
    return `thrown: ${String(error)}`;
  }
}

const endpoint = JSON.parse(await text(process.stdin)) as Endpoint;
const client = new Client({ name: "interop", version: "1" });
await client.connect(
  endpoint.transport === "stdio" ? new StdioClientTransport(endpoint) : new StreamableHTTPClientTransport(new URL(endpoint.url)),
);
const report: Record<string, string> = {};
for (const { name } of (await client.listTools()).tools) {
  report[name] = await settle(client.callTool({ name, arguments: {} }));
}
for (const { uri } of (await client.listResources()).resources) {
  report[uri] = await settle(client.readResource({ uri }));
}
for (const { name } of (await client.listPrompts()).prompts) {
  report[name] = await settle(client.getPrompt({ name }));
}
await client.close();
console.log(JSON.stringify(report));
