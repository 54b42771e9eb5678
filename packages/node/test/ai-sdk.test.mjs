// With no model. `trials/frameworks` runs an agent.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import test from "node:test";

import { asSchema } from "ai";
import { createSandbox, createTools } from "pinfold/ai-sdk";

import { open, PNG } from "./world.mjs";

const SECRET = "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc";
const kind = {
  open(options) {
    writeFileSync(join(options.workspace, ".env"), `STRIPE_SECRET_KEY=${SECRET}\n`);
    return createSandbox(options);
  },
};

test("commands run as the interface says", async (t) => {
  const { toolbox: session } = await open(t, {}, kind);
  const command = "printf $A; printf 'é😀' >&2; exit 2";
  assert.deepEqual(await session.run({ command, env: { A: "abc" }, maxOutputLength: 2 }), {
    exitCode: 2,
    stdout: "ab",
    stderr: "é",
    stdoutLength: 3,
    stderrLength: 3,
  });
  const { stdout } = await session.run({ command: "cat .env" });
  assert(stdout.startsWith("STRIPE_SECRET_KEY=sk_live_") && !stdout.includes(SECRET));
  assert.equal((await session.run({ command: "no-such-program" })).exitCode, 127);
  const abortSignal = AbortSignal.timeout(50);
  await assert.rejects(session.run({ command: "sleep 1000", abortSignal }), {
    name: "TimeoutError",
  });

  const child = await session.spawn({ command: "tr a-z A-Z", stdin: true });
  await new Blob(["shout"]).stream().pipeTo(child.stdin);
  assert.deepEqual([await text(child.stdout), await child.wait()], ["SHOUT", { exitCode: 0 }]);

  const controller = new AbortController();
  const sleeper = await session.spawn({ command: "sleep 1000", abortSignal: controller.signal });
  controller.abort(new RangeError());
  await assert.rejects(sleeper.wait(), RangeError);
  assert(!("stdin" in sleeper));
  assert.equal(await text(sleeper.stdout), "");
  await session.close();
  await assert.rejects(session.run({ command: "true" }), /closed/);
});

test("files are read and written as the interface says", async (t) => {
  const { toolbox: session, outside } = await open(t, {}, kind);
  await session.writeTextFile({ path: "a/b", content: "1\r\né\r\n3\r\n", encoding: "latin1" });
  await session.writeFile({ path: "a/c", content: await session.readFile({ path: "a/b" }) });
  const range = { path: "a/c", encoding: "latin1", startLine: 2, endLine: 3 };
  assert.equal(await session.readTextFile(range), "é\r\n3");
  await session.writeTextFile({ path: "mixed", content: "a\nb\r\nc\nd\n" });
  assert.equal(await session.readTextFile({ path: "mixed", startLine: 3, endLine: 3 }), "c");
  assert.deepEqual(await session.stat({ path: "a/c" }), { type: "file", size: 9 });
  assert.equal(await session.deleteFile({ path: "a/b" }), true);
  assert.equal(await session.deleteFile({ path: "a/b" }), false);
  assert.deepEqual(await session.listDirectory({ path: "a" }), [{ name: "c", type: "file" }]);
  await assert.rejects(session.deleteFile({ path: "a" }), { code: "EISDIR" });
  for (const method of ["readFile", "readBinaryFile", "readTextFile", "stat", "listDirectory"]) {
    assert.equal(await session[method]({ path: "absent" }), null);
    await assert.rejects(session[method]({ path: join(outside, "canary") }), { code: "EACCES" });
  }
});

test("a tool gives an image, and takes null for what is optional", async (t) => {
  const { toolbox } = await open(t);
  await toolbox.writeBytes("dot.png", PNG);
  const { read_file: tool } = await createTools(toolbox);
  const { properties } = await asSchema(tool.inputSchema).jsonSchema;
  assert.deepEqual([properties.limit.anyOf[1], properties.path.type], [{ type: "null" }, "string"]);
  const output = await tool.execute({ path: "dot.png", limit: null }, {});
  assert.equal(tool.toModelOutput({ output }).value[0].data.data, PNG.toString("base64"));
  await assert.rejects(tool.execute({ path: "absent" }, {}), /not_found/);
});
