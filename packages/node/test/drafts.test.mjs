import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";

import { Sandbox } from "pinfold";
import { createSandbox } from "pinfold/ai-sdk";

import { open } from "./world.mjs";

test("a draft is forked, worked in, applied and dropped", async (t) => {
  const { toolbox: real, workspace } = await open(t, { backend: "landlock" }, { open: createSandbox });
  const [{ sandbox }, path] = [real, join(workspace, "build.sh")];
  writeFileSync(path, "start\n");
  const fork = await real.fork("try");
  t.after(() => fork.close());
  const { stdout } = await fork.run({ command: "echo draft > build.sh; printf %s $PWD" });
  assert(stdout !== workspace && fork.description.includes(stdout));
  assert.deepEqual([readFileSync(path, "utf8"), fork.sandbox.draft], ["start\n", "try"]);
  const [{ name, inUse }] = await sandbox.drafts();
  const [{ action, runsLater }] = (await fork.sandbox.diffDraft()).files;
  assert.deepEqual([name, inUse, action, runsLater], ["try", true, "change", true]);

  writeFileSync(join(workspace, "later"), "");
  assert.deepEqual((await sandbox.updateDraft("try")).changed, ["later"]);
  await assert.rejects(sandbox.applyDraft("try", { paths: [] }), TypeError);
  assert.deepEqual((await sandbox.applyDraft("try")).changed, ["build.sh"]);
  assert.equal(readFileSync(path, "utf8"), "draft\n");

  await fork.close();
  await sandbox.dropDraft("try");
  const resume = () => Sandbox.open({ workspace, draft: "try", createDraft: false });
  await assert.rejects(resume(), /no draft try/);
  await sandbox.restoreDraft("try");
  await (await resume()).close();
});
