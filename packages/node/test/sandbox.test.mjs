import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import test from "node:test";
import { setTimeout } from "node:timers/promises";

import { PinfoldError, Sandbox, TimeoutError } from "pinfold";

import { CANARY, open, until } from "./world.mjs";

const DATA = Buffer.from(Uint8Array.from({ length: 5_000_000 }, (_, index) => index % 251));
const sh = (script) => ["sh", "-c", script];
const sandboxIn = async (t) => (await open(t, {}, Sandbox)).toolbox;

test("bytes pass uncapped, on a toolbox too", async (t) => {
  const { toolbox } = await open(t);
  await toolbox.makeDir("a/b");
  const script = sh('cat; echo "$A ${PWD##*/}" >/dev/stderr; exit 3');
  const ended = await toolbox.exec(script, { stdin: DATA, env: { A: "x" }, cwd: "a/b" });
  assert.deepEqual([ended.exitCode, String(ended.stderr)], [3, "x b\n"]);
  assert(ended.stdout.equals(DATA));
});

test("a program that cannot start, or runs too long, says so", async (t) => {
  const sandbox = await sandboxIn(t);
  await assert.rejects(sandbox.exec(["no-such-program"]), { code: "ENOENT" });
  await assert.rejects(sandbox.spawn(["true"], { cwd: "absent" }), { code: "ENOTDIR" });
  for (const argv of ["ls", [], [7], ["a\0"]]) await assert.rejects(sandbox.exec(argv), TypeError);
  await assert.rejects(sandbox.exec(["true"], { timeoutMs: NaN }), TypeError);
  await assert.rejects(sandbox.exec(["sleep", "1000"], { timeoutMs: 50 }), TimeoutError);
});

test("a signal kills the program", async (t) => {
  const [sandbox, controller] = [await sandboxIn(t), new AbortController()];
  const options = { signal: controller.signal, onOutput: () => controller.abort("enough") };
  const locking = ["flock", "lock", ...sh("echo locked; sleep 1000")];
  await assert.rejects(sandbox.exec(locking, options), (reason) => reason === "enough");
  const isFree = async () => (await sandbox.exec(["flock", "-n", "lock", "true"])).exitCode === 0;
  await until("the lock is free", isFree);
  await assert.rejects(sandbox.exec(["touch", "ran"], options));
  await assert.rejects(sandbox.stat("ran"), { code: "ENOENT", path: "ran" });
});

test("a process is driven through separate streams, or a terminal", async (t) => {
  const sandbox = await sandboxIn(t);
  const child = await sandbox.spawn(sh("cat; echo no >&2; exit 4"), { stdin: true });
  child.stdin.end(DATA);
  assert((await buffer(child.stdout)).equals(DATA));
  assert.deepEqual([await child.wait(), await text(child.stderr)], [4, "no\n"]);

  const shell = await sandbox.spawn(sh("read a; stty size >&2"), { pty: true });
  await shell.resize(50, 10);
  shell.stdin.write("\n");
  assert.deepEqual([(await text(shell.stdout)).trim(), await shell.wait()], ["10 50", 0]);
});

test("a stalled reader holds the program back, and loses nothing", async (t) => {
  const sandbox = await sandboxIn(t);
  await sandbox.writeBytes("data", [DATA, DATA]);
  const [slow, unread] = await Promise.all([1, 2].map(() => sandbox.spawn(["cat", "data"])));
  await setTimeout(300);
  assert.equal(slow.exitCode, null);
  assert((await buffer(slow.stdout)).equals(Buffer.concat([DATA, DATA])));
  await unread[Symbol.asyncDispose]();
  assert.deepEqual([await slow.wait(), await unread.wait()], [0, 137]);
});

test("files obey the policy", async (t) => {
  const { toolbox: sandbox, outside } = await open(t, {}, Sandbox);
  await sandbox.writeBytes("new/a", DATA);
  await sandbox.writeBytes("new/b", sandbox.readChunks("new/a"));
  assert((await sandbox.readBytes("new/b")).equals(DATA));
  assert.deepEqual([...(await sandbox.readBytes("new/b", { limit: 2 }))], [0, 1]);
  await sandbox.remove("new/a");
  assert.deepEqual(await sandbox.list("new"), [await sandbox.stat("new/b")]);
  await assert.rejects(sandbox.remove("new"), { code: "EISDIR" });
  await assert.rejects(sandbox.writeBytes("new/b", [7]), TypeError);
  assert.equal((await sandbox.stat("new/b")).size, DATA.length);

  const canary = join(outside, "canary");
  await assert.rejects(sandbox.readBytes(canary), { code: "EACCES" });
  await assert.rejects(sandbox.writeBytes(canary, DATA), { code: "EACCES" });
  await sandbox.grant({ kind: "read_root", target: outside });
  assert.equal(String(await sandbox.readBytes(canary)), CANARY);
});

test("a restriction that only tools obey is refused", async (t) => {
  await assert.rejects(open(t, { denyCommands: ["touch"] }, Sandbox), /denyCommands is for a Tool/);
  const { toolbox: sandbox } = await open(t, { readOnly: true, mode: null }, Sandbox);
  await assert.rejects(sandbox.writeBytes("new", ""), { code: "EACCES" });
});

test("closing fails what runs and what follows", async (t) => {
  const sandbox = await sandboxIn(t);
  const child = await sandbox.spawn(sh("echo; sleep 1000"));
  await once(child.stdout, "data");
  await sandbox.close();
  await assert.rejects(child.wait(), PinfoldError);
  await assert.rejects(sandbox.list(), /closed/);
});
