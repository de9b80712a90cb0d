// Runs Perfetto's WebAssembly trace processor, from the folder given, as if in a browser's worker.
// Requests come on stdin and replies go to stdout.

const fs = require("fs"), vm = require("vm");
process.chdir(process.argv[2]);

const worker = {
  console: new console.Console(process.stderr), performance, setTimeout, TextDecoder, crypto,
  Uint8Array, WorkerGlobalScope: class {}, location: {href: ""},
  XMLHttpRequest: class {
    open(method, name) { this.response = fs.readFileSync(name); }
    send() {}
  },
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync("engine_bundle.js", "utf8"), worker);

const port = {postMessage: reply => process.stdout.write(reply)};
worker.onmessage({data: port});
setTimeout(() => port.onmessage({data: fs.readFileSync(0)}));
