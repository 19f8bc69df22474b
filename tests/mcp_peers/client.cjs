// The official client. Reads {command, args, revision, calls} on stdin, and prints {revision, tools, results}.
const { readFileSync } = require("node:fs");
const { createRequire } = require("node:module");

const sdk = createRequire(`${process.argv[2]}/`);
const { Client } = sdk("@modelcontextprotocol/client");
const { StdioClientTransport } = sdk("@modelcontextprotocol/client/stdio");

async function main({ command, args, revision, calls }) {
  const mode = revision ? { pin: revision } : "legacy";
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  const errors = [];
  client.onerror = (error) => errors.push(String(error));
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const { tools } = await client.listTools();
  const results = [];
  for (const call of calls) {
    results.push(await client.callTool(call).catch((error) => ({ protocolError: error.message })));
  }
  console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), tools, results, errors }));
  await client.close();
}

main(JSON.parse(readFileSync(0, "utf8")));
