// Prints Markdown tables: the sandbox against `child_process`, in turns, and its memory.

import { spawn } from "node:child_process";
import { once } from "node:events";

import { Sandbox } from "pinfold";

const sandbox = await Sandbox.open({ workspace: process.argv[2] });
const source = (mebibytes) => ["head", "-c", String(mebibytes << 20), "/dev/zero"];
const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);

async function bare([program, ...args]) {
  const child = spawn(program, args);
  child.stdout.on("data", () => {});
  await once(child, "close");
}
const viaExec = (argv) => sandbox.exec(argv, { onOutput: () => {} });
async function viaSpawn(argv) {
  const child = await sandbox.spawn(argv);
  await Promise.all([
    once(
      child.stdout.on("data", () => {}),
      "close",
    ),
    child.wait(),
  ]);
}

// First, since the peak cannot be reset.
const before = process.memoryUsage.rss();
for (const way of [viaExec, viaSpawn]) await way(source(1024));
const growth = process.resourceUsage().maxRSS / 1024 - before / 2 ** 20;

row("Node", "child_process ms", "Pinfold ms", "Ratio");
row("---", "---", "---", "---");
for (const [name, way, argv, rounds] of [
  ["A warm `true`", viaExec, ["true"], 200],
  ["256 MiB from exec", viaExec, source(256), 3],
  ["256 MiB from spawn", viaSpawn, source(256), 3],
]) {
  const times = [[], []];
  for (let turn = 0; turn < rounds * 4; turn++) {
    const index = [0, 1, 1, 0][turn % 4];
    const start = performance.now();
    await [bare, way][index](argv);
    times[index].push(performance.now() - start);
  }
  const [theirs, ours] = times.map((taken) => taken.sort((a, b) => a - b)[taken.length >> 1]);
  row(name, theirs.toFixed(2), ours.toFixed(2), `${(ours / theirs).toFixed(2)}×`);
}
console.log(`\nNode grew by ${growth.toFixed(0)} MiB over streams of 1 GiB.`);
await sandbox.close();
