// Keeps a Node server on loopback. The official ones listen on every interface, with no setting for it.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  const callback = rest.find((argument) => typeof argument === "function");
  // Binding a named host waits for a look-up, and some callers read the port at once.
  const handle = require("node:net")._createServerHandle("127.0.0.1", Number(port), 4);
  return listen.call(this, handle, callback);
};
