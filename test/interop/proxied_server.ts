// A server of the TypeScript SDK with no guard, for the proxy to stand before.
// With the argument "http" it serves sessions on loopback and prints its URL.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import { InMemoryTaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { ElicitResultSchema, type CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

const record = "Ada is EMP-123456.";

function text(words: string, isError = false): CallToolResult {
  return { content: [{ type: "text", text: words }], isError };
}

function newServer(): McpServer {
  const capabilities = { tasks: { requests: { tools: { call: {} } } } };
  const server = new McpServer({ name: "proxied", version: "1" }, { capabilities, taskStore: new InMemoryTaskStore() });

  for (const name of ["redacted", "withheld", "cut", "approval"]) {
    server.registerTool(name, {}, () => text(record));
    server.registerTool(`${name}_typed`, { outputSchema: { record: z.string() } }, () => ({ ...text(record), structuredContent: { record } }));
  }
  server.registerTool("talks", {}, async (extra) => {
    const progressToken = extra._meta?.progressToken ?? "";
    await extra.sendNotification({ method: "notifications/progress", params: { progressToken, progress: 1 } });
    const params = { message: "The server asks.", requestedSchema: { type: "object", properties: {} } } as const;
    const answer = await extra.sendRequest({ method: "elicitation/create", params }, ElicitResultSchema);
    extra.closeSSEStream?.(); // so that the result must be fetched by resuming the stream
    return text(answer.action);
  });
  for (const name of ["redacted_task", "withheld_task", "denied_task", "failing_task"]) {
    server.experimental.tasks.registerToolTask(name, { execution: { taskSupport: "required" } }, {
      async createTask({ taskStore }) {
        const task = await taskStore.createTask({ pollInterval: 20 });
        setTimeout(() => void taskStore.storeTaskResult(task.taskId, "completed", text(record, name === "failing_task")), 30);
        return { task };
      },
      getTask: ({ taskId, taskStore }) => taskStore.getTask(taskId),
      getTaskResult: async ({ taskId, taskStore }) => (await taskStore.getTaskResult(taskId)) as CallToolResult,
    });
  }
  for (const uri of ["doc://open", "doc://shut"]) {
    server.registerResource(uri, uri, {}, () => ({ contents: [{ uri, text: record }] }));
  }
  return server;
}

function serveHTTP(): void {
  const sessions = new Map<unknown, StreamableHTTPServerTransport>();
  async function open(): Promise<StreamableHTTPServerTransport> {
    const transport: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      eventStore: new InMemoryEventStore(),
      onsessioninitialized: (id) => void sessions.set(id, transport),
    });
    await newServer().connect(transport);
    return transport;
  }
  const http = createServer((request, response) => {
    const known = sessions.get(request.headers["mcp-session-id"]);
    void (known ? Promise.resolve(known) : open()).then((transport) => transport.handleRequest(request, response));
  });
  http.listen(0, "127.0.0.1", () => {
    console.error(`listening on http://127.0.0.1:${String((http.address() as AddressInfo).port)}/mcp`);
  });
}

if (process.argv.at(-1) === "http") {
  serveHTTP();
} else {
  process.stdin.on("end", () => process.exit());
  await newServer().connect(new StdioServerTransport());
}
