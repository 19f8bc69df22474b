// A server on the official SDK that speaks only the revision with no handshake: over HTTP if $PORT is set.
const { createServer } = require("node:http");
const { createRequire } = require("node:module");
const { Readable } = require("node:stream");

const sdk = createRequire(`${process.argv[2]}/`);
const { McpServer, createMcpHandler } = sdk("@modelcontextprotocol/server");
const { serveStdio } = sdk("@modelcontextprotocol/server/stdio");

const say = (text) => ({ content: [{ type: "text", text }] });
let count = 0;
let grown = false;
let handler;

function build() {
  const server = new McpServer({ name: "modern", version: "1" }, { capabilities: { tools: { listChanged: true } } });
  const addSprout = () => server.registerTool("sprout", {}, () => say("sprouted"));
  server.registerTool("count", {}, () => say(`count ${++count}`));
  server.registerTool("grow", {}, () => {
    grown = true;
    handler ? handler.notify.toolsChanged() : addSprout();
    return say("grown");
  });
  if (grown) addSprout();
  return server;
}

if (process.env.PORT) {
  handler = createMcpHandler(build, { legacy: "reject" });
  createServer(async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? Buffer.concat(await request.toArray()) : undefined;
    const answer = await handler.fetch(new Request(`http://${headers.host}${request.url}`, { method, headers, body }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    answer.body ? Readable.fromWeb(answer.body).pipe(response) : response.end();
  }).listen(process.env.PORT);
} else {
  serveStdio(build, { legacy: "reject" });
}
