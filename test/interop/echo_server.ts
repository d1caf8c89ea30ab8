// A server of the TypeScript SDK whose tools answer with the arguments that they got.
// Its arguments are zod's major version and a file with the tools, whose shapes
// test/differential/shape_test.go describes.

import { readFileSync } from "node:fs";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z as zod3 } from "zod/v3";
import { z as zod4 } from "zod/v4";

type Shape = { id: string } & (
  | { kind: "string" | "integer" | "number" | "boolean" | "self" }
  | { kind: "enum" | "tag"; values: [string, ...string[]] }
  | { kind: "list" | "tuple" | "union" | "tagged"; parts: [Shape, ...Shape[]] }
  | { kind: "object"; members: Member[] }
);

interface Member {
  name: string;
  shape: Shape;
  nullable: boolean;
  optional: boolean;
  default?: unknown;
}

const [version, toolsFile] = process.argv.slice(-2);
// The two versions agree on everything that is used through this name.
const z = version === "4" ? zod4 : (zod3 as unknown as typeof zod4);

/** The objects made so far. Zod 3 writes a reference wherever one is used again. */
const objects = new Map<string, zod4.ZodType>();

function typeOf(shape: Shape): zod4.ZodType {
  switch (shape.kind) {
    case "string":
      return z.string();
    case "integer":
      return z.number().int();
    case "number":
      return z.number();
    case "boolean":
      return z.boolean();
    case "enum":
      return z.enum(shape.values);
    case "tag":
      return z.literal(shape.values[0]);
    case "list":
      return z.array(typeOf(shape.parts[0]));
    case "tuple":
      return z.tuple(shape.parts.map(typeOf) as [zod4.ZodType]);
    case "union":
      return z.union(shape.parts.map(typeOf));
    case "tagged":
      return z.discriminatedUnion("kind", shape.parts.map(typeOf) as [zod4.ZodObject]);
    case "self":
      return z.lazy(() => objects.get(shape.id) ?? z.never());
    case "object":
      return objects.get(shape.id) ?? newObject(shape.id, shape.members);
  }
}

function newObject(id: string, members: Member[]): zod4.ZodType {
  const plain = z.object(declare(members));
  // Zod 4 writes a reference for an object that has an id. Every other one gets one.
  const made = version === "4" && objects.size % 2 === 0 ? plain.meta({ id }) : plain;
  objects.set(id, made);
  return made;
}

function declare(members: Member[]): Record<string, zod4.ZodType> {
  return Object.fromEntries(members.map((member) => [member.name, memberType(member)]));
}

function memberType(member: Member): zod4.ZodType {
  const type = member.nullable ? typeOf(member.shape).nullable() : typeOf(member.shape);
  if (member.default === undefined) {
    return member.optional ? type.optional() : type;
  }
  if (version === "3") {
    return type.default(member.default);
  }
  // Zod 4's default takes a parsed value, and its prefault a value to parse, as zod 3's default did.
  return member.nullable ? type.prefault(member.default) : type.default(type.parse(member.default));
}

const server = new McpServer({ name: `zod${version}`, version: "1" });
const tools = JSON.parse(readFileSync(toolsFile, "utf8")) as { name: string; args: { members: Member[] } }[];
for (const { name, args } of tools) {
  server.registerTool(name, { inputSchema: declare(args.members) }, (got) => ({
    content: [{ type: "text", text: JSON.stringify({ got }) }],
  }));
}
await server.connect(new StdioServerTransport());
