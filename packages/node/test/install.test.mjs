import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";
import { fileURLToPath } from "node:url";

const repository = fileURLToPath(new URL("../../..", import.meta.url));

// `trials/install` installs from git.
test("the manifest for git installs is this package's", () => {
  const [root, own] = [".", "packages/node"].map((folder) => ({
    ...JSON.parse(readFileSync(join(repository, folder, "package.json"), "utf8")),
    scripts: null,
    devDependencies: null,
  }));
  assert.deepEqual(root, own);
});
