import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

import { Toolbox } from "pinfold";

// Keeps the tests' steps out of the real user's state directory.
const state = (process.env.XDG_STATE_HOME = mkdtempSync("/var/tmp/pinfold-state-"));
process.on("exit", () => rmSync(state, { recursive: true }));

export const CANARY = "canary-5f1d07c2";
export const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==",
  "base64",
);

/** An empty workspace beside a folder that no rule grants. */
export function world(test) {
  const root = realpathSync(mkdtempSync("/var/tmp/pinfold-test-"));
  test.after(() => rmSync(root, { recursive: true }));
  const [workspace, outside] = ["workspace", "outside"].map((name) => join(root, name));
  [workspace, outside].forEach((folder) => mkdirSync(folder));
  writeFileSync(join(outside, "canary"), CANARY);
  return { workspace, outside };
}

export async function open(test, options = {}, kind = Toolbox) {
  const folders = world(test);
  const toolbox = await kind.open({ workspace: folders.workspace, ...options });
  test.after(() => toolbox.close());
  return { toolbox, ...folders };
}

export const body = (result) => JSON.parse(result.text);

export const bash = async (toolbox, command) => body(await toolbox.call("bash", { command }));

export async function until(what, holds) {
  for (let tries = 0; !(await holds()); tries++) {
    assert(tries < 6000, `gave up waiting until ${what}`);
    await setTimeout(10);
  }
}
