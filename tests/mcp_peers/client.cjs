// The official client. Reads {command, args, revision, calls, answer} on stdin, and prints what it got.
const { readFileSync } = require("node:fs");
const { createRequire } = require("node:module");

const sdk = createRequire(`${process.argv[2]}/`);
const { Client } = sdk("@modelcontextprotocol/client");
const { StdioClientTransport } = sdk("@modelcontextprotocol/client/stdio");

async function main({ command, args, revision, calls, answer }) {
  const mode = revision ? { pin: revision } : "legacy";
  const capabilities = answer ? { elicitation: {} } : {};
  const client = new Client({ name: "test", version: "1" }, { capabilities, versionNegotiation: { mode } });
  const [errors, asked, progress] = [[], [], []];
  if (answer) client.setRequestHandler("elicitation/create", ({ params }) => asked.push(params.message) && answer);
  const options = answer ? { onprogress: (step) => progress.push(step) } : {};
  client.onerror = (error) => errors.push(String(error));
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  const { tools } = await client.listTools();
  const results = [];
  for (const call of calls) {
    results.push(await client.callTool(call, options).catch((error) => ({ protocolError: error.message })));
  }
  console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), tools, results, errors, asked, progress }));
  await client.close();
}

main(JSON.parse(readFileSync(0, "utf8")));
