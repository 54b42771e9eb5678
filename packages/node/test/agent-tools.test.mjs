import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";

import {
  buildConfig,
  createAgentTools,
  dispatch,
  getTool,
  selectSurface,
  setWarnSink,
  StartupError,
} from "pinfold";

import { body, CANARY, until, world } from "./world.mjs";

const READING = ["read_file", "list_dir", "glob", "grep"];
const names = (tools) => tools.map(({ name }) => name);

test("the nine tools are listed at once, and results are isError and text", async (t) => {
  const { listTools, callTool } = createAgentTools({ workspaceRoot: world(t).workspace });
  assert.equal(
    names(listTools()).join(" "),
    "read_file write_file edit_file multi_edit apply_patch list_dir glob grep bash",
  );
  assert.deepEqual(names(selectSurface(false)), names(listTools()));
  const written = await callTool("write_file", { path: "f", content: "hi" });
  assert.deepEqual(written, { isError: false, text: "Wrote 2 bytes to f (created)." });
  assert.equal(body(await callTool("bash", { command: "cat f ../outside/canary" })).stdout, "hi");
});

test("readOnly leaves four tools", async (t) => {
  const tools = createAgentTools({ workspaceRoot: world(t).workspace, readOnly: true });
  assert.deepEqual(names(tools.listTools()), READING);
  assert.deepEqual(names(selectSurface(true)), READING);
  assert.equal(body(await tools.callTool("bash", { command: "true" })).error, "not_found");
  await assert.rejects(getTool("bash").handler({ command: "true" }, tools.config), {
    code: "not_found",
  });
});

test("confineToWorkspace decides whether the file tools may leave", async (t) => {
  const { workspace } = world(t);
  const read = (confineToWorkspace) =>
    createAgentTools({ workspaceRoot: workspace, confineToWorkspace }).callTool("read_file", {
      path: "../outside/canary",
    });
  assert.equal(body(await read(undefined)).error, "path_escape");
  assert((await read(false)).text.includes(CANARY));
});

test("buildConfig reads flags over variables, and prefixed variables over bare ones", async (t) => {
  const { workspace, outside } = world(t);
  const env = {
    WORKSPACE_ROOT: outside,
    READ_ONLY: " Yes ",
    MAX_OUTPUT_BYTES: "2048",
    PINFOLD_MAX_OUTPUT_BYTES: "4096",
  };
  const config = buildConfig(
    ["--own-flag", "--workspace", workspace, "--allow-outside-workspace"],
    env,
  );
  const { workspaceRoot, readOnly, confineToWorkspace, maxOutputBytes } = config;
  assert.deepEqual(
    [workspaceRoot, readOnly, confineToWorkspace, maxOutputBytes],
    [workspace, true, false, 4096],
  );
  assert.equal(buildConfig([], env).workspaceRoot, outside);
  assert.equal((await dispatch("list_dir", {}, config)).text, "(empty directory)");
});

test("a wrong setting is a StartupError that names it", (t) => {
  const { workspace } = world(t);
  const cases = [
    [() => createAgentTools({}), /workspaceRoot/],
    [() => createAgentTools({ workspaceRoot: `${workspace}/absent` }), /absent/],
    [() => createAgentTools({ workspaceRoot: workspace, maxOutputBytes: -1 }), /maxOutputBytes/],
    [
      () => createAgentTools({ workspaceRoot: workspace, confineToWorkspace: "no" }),
      /confineToWorkspace/,
    ],
    [() => buildConfig(["--workspace"], {}), /--workspace/],
    [() => buildConfig([], { WORKSPACE_ROOT: workspace, READ_ONLY: "maybe" }), /READ_ONLY/],
    [
      () => buildConfig([], { WORKSPACE_ROOT: workspace, BASH_TIMEOUT_MS: "1.5" }),
      /BASH_TIMEOUT_MS/,
    ],
  ];
  for (const [build, name] of cases) {
    assert.throws(build, (error) => error instanceof StartupError && name.test(error.message));
  }
});

test("a signal stops a call before it starts, and while it runs", async (t) => {
  const { config, close } = createAgentTools({ workspaceRoot: world(t).workspace });
  const [ran, args] = [join(config.workspaceRoot, "ran"), { command: "touch ran; sleep 1000" }];
  assert.equal(body(await dispatch("bash", args, config, AbortSignal.abort())).error, "aborted");
  await assert.rejects(getTool("bash").handler(args, config, AbortSignal.abort()), {
    code: "aborted",
  });
  assert(!existsSync(ran));

  const controller = new AbortController();
  const running = dispatch("bash", args, config, controller.signal);
  await until("the command runs", () => existsSync(ran));
  controller.abort();
  assert.equal(body(await running).error, "aborted");
  await close();
});

test("warnings go to the sink", (t) => {
  const warnings = [];
  setWarnSink((message) => warnings.push(message));
  t.after(() => setWarnSink(null));
  buildConfig([], { WORKSPACE_ROOT: world(t).workspace, ALLOW_OUTSIDE_WORKSPACE: "1" });
  assert.deepEqual(warnings, ["ALLOW_OUTSIDE_WORKSPACE lets the file tools leave the workspace\n"]);
});
