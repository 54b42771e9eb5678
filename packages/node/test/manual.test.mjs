import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import test from "node:test";

test("the manual's examples run", () => {
  const page = readFileSync(new URL("../../../docs/node.md", import.meta.url), "utf8");
  const printed = [...page.matchAll(/```js\n(.*?)```/gs)].map(([, code]) =>
    execFileSync(process.execPath, ["--input-type=module", "-e", code], { encoding: "utf8" }),
  );
  assert.equal(printed.length, 3);
  [/^false .*confined/, /^Ticket 7 is open/, /^4 .*package\.json/s].forEach((expected, index) =>
    assert.match(printed[index], expected),
  );
});
