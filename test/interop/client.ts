// Makes tool calls with the TypeScript SDK's client, and prints what the client
// made of each. It reads a Plan on stdin; typescript_test.go judges the Report.

import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { takeResult } from "@modelcontextprotocol/sdk/shared/responseMessage.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ElicitRequestSchema, McpError, type ElicitResult } from "@modelcontextprotocol/sdk/types.js";

type Endpoint =
  | { transport: "stdio"; command: string; args: string[] }
  | { transport: "http" | "sse"; url: string };

interface Call {
  tool?: string;
  /** A URI to read, in place of a tool. */
  resource?: string;
  /** Whether to call the tool as a task. */
  task?: boolean;
  /** What the user says, if asked. */
  answer?: ElicitResult;
  /** How long the user takes, and how long the client waits without progress, in milliseconds. */
  delay?: number;
  timeout?: number;
}

interface Plan {
  endpoint: Endpoint;
  /** Whether the client declares that it can ask its user. */
  elicits: boolean;
  calls: Call[];
}

interface Seen {
  questions: string[];
  progress: number;
  result?: unknown;
  thrown?: { code: number; message: string };
}

interface Report {
  /** Each listed tool, and whether it has an output schema. */
  tools: Record<string, boolean>;
  calls: Seen[];
}

function open(endpoint: Endpoint): Transport {
  switch (endpoint.transport) {
    case "stdio":
      return new StdioClientTransport(endpoint);
    case "http":
      return new StreamableHTTPClientTransport(new URL(endpoint.url));
    case "sse":
      return new SSEClientTransport(new URL(endpoint.url));
  }
}

function send(client: Client, { tool = "", resource, task, timeout = 120_000 }: Call, seen: Seen): Promise<unknown> {
  const onprogress = ({ progress }: { progress: number }): void => void (seen.progress = progress);
  const options = { timeout, resetTimeoutOnProgress: true, onprogress };
  const params = { name: tool, arguments: {} };
  if (resource !== undefined) {
    return client.readResource({ uri: resource }, options);
  }
  if (task) {
    return takeResult(client.experimental.tasks.callToolStream(params, undefined, { timeout: options.timeout, task: {} }));
  }
  return client.callTool(params, undefined, options);
}

async function call(client: Client, step: Call, elicits: boolean): Promise<Seen> {
  const seen: Seen = { questions: [], progress: 0 };
  if (elicits) {
    client.setRequestHandler(ElicitRequestSchema, async ({ params }): Promise<ElicitResult> => {
      seen.questions.push(params.message);
      await sleep(step.delay ?? 0);
      return step.answer ?? { action: "cancel" };
    });
  }
  try {
    seen.result = await send(client, step, seen);
  } catch (error) {
    if (!(error instanceof McpError)) {
      throw error;
    }
    seen.thrown = { code: error.code, message: error.message };
  }
  return seen;
}

async function run({ endpoint, elicits, calls }: Plan): Promise<Report> {
  const capabilities = elicits ? { elicitation: { form: {} } } : {};
  const client = new Client({ name: "interop", version: "1" }, { capabilities });
  await client.connect(open(endpoint));
  try {
    // The client checks results only against output schemas that it has listed.
    const { tools } = await client.listTools();
    const report: Report = {
      tools: Object.fromEntries(tools.map((tool) => [tool.name, tool.outputSchema !== undefined])),
      calls: [],
    };
    for (const each of calls) {
      report.calls.push(await call(client, each, elicits));
    }
    return report;
  } finally {
    await client.close();
  }
}

console.log(JSON.stringify(await run(JSON.parse(await text(process.stdin)) as Plan)));
