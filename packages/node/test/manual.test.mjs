import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import test from "node:test";
import { promisify } from "node:util";

import { calling, model } from "./model.mjs";
import "./world.mjs";

test("the manual's examples run", async (t) => {
  const page = readFileSync(new URL("../../../docs/node.md", import.meta.url), "utf8");
  const examples = [...page.matchAll(/```\w+\n(.*?)```/gs)].map(([, code]) => code);
  const scripted = JSON.stringify({
    ...(await model(t, calling("ticket", { id: 7 }))),
    history: false,
  });
  const expected = [/^a\nb\n/, /Ticket 7 is open/, /package\.json/];
  assert.equal(examples.length, expected.length);
  for (const code of examples) {
    const args = ["--input-type=module", "-e", code.replace(/model: ".*"/, `...${scripted}`)];
    assert.match((await promisify(execFile)(process.execPath, args)).stdout, expected.shift());
  }
});
