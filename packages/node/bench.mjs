// Prints Markdown rows: a call from Node against the same call over MCP, in turns.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

import { binaryPath, Toolbox } from "pinfold";

const workspace = process.argv[2];
const toolbox = await Toolbox.open({ workspace, sessionExec: true });
const server = spawn(binaryPath(), ["mcp", "--workspace", workspace]);
const lines = createInterface({ input: server.stdout })[Symbol.asyncIterator]();

let id = 0;
async function mcp(method, params) {
  server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: ++id, method, params })}\n`);
  return JSON.parse((await lines.next()).value).result;
}

const clientInfo = { name: "bench", version: "0" };
await mcp("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
for (const [name, args] of [
  ["read_file", { path: ".gitignore" }],
  ["bash", { command: "true" }],
]) {
  const ways = [() => mcp("tools/call", { name, arguments: args }), () => toolbox.call(name, args)];
  const times = ways.map(() => []);
  for (let turn = 0; turn < 4000; turn++) {
    const way = [0, 1, 1, 0][turn % 4];
    const start = performance.now();
    if ((await ways[way]()).isError) throw new Error(`${name} failed`);
    times[way].push(performance.now() - start);
  }
  const [theirs, ours] = times.map((taken) => taken.sort((a, b) => a - b)[taken.length >> 1]);
  const cells = [name, theirs.toFixed(3), ours.toFixed(3), `${(ours / theirs).toFixed(2)}×`];
  console.log(`| ${cells.join(" | ")} |`);
}
server.stdin.end();
await toolbox.close();
