import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "node:test";

import { Session } from "pinfold";

import { calling, model } from "./model.mjs";
import { open, PNG, until } from "./world.mjs";

test("a turn asks, writes and reports its cost", async (t) => {
  const types = new Set();
  const scripted = await model(t, calling("write_file", { path: "f", content: "x" }), {
    content: "Done.",
  });
  const options = { ...scripted, approver: () => "once", onEvent: ({ type }) => types.add(type) };
  const { toolbox: session, workspace } = await open(t, options, Session);

  assert.deepEqual(await session.run("Write f."), {
    reason: "finished",
    text: "Done.",
    costUsd: 0.004,
    message: null,
  });
  assert.equal(readFileSync(join(workspace, "f"), "utf8"), "x");
  assert(["approval", "tool_end", "usage", "done"].every((type) => types.has(type)));
  assert.equal((await session.status()).requests, 2);
});

test("a budget halts a turn until it is raised", async (t) => {
  const { toolbox: session } = await open(
    t,
    { ...(await model(t, { content: "Hi." })), maxCost: 0.00001 },
    Session,
  );
  assert.equal((await session.run("Hello.")).reason, "budget");
  await session.setMaxCost(1);
  assert.equal((await session.run()).text, "Hi.");
});

test("a signal cancels a turn", async (t) => {
  const stop = new AbortController();
  const scripted = await model(t, calling("bash", { command: "echo up; sleep 300" }));
  const onEvent = ({ type }) => type === "tool_output" && stop.abort();
  const { toolbox: session } = await open(t, { ...scripted, mode: "chug", onEvent }, Session);
  assert.equal((await session.run("Wait.", { signal: stop.signal })).reason, "cancelled");
});

test("a session with no model says how to set one", async (t) => {
  await assert.rejects(open(t, {}, Session), { name: "TypeError", message: /model/ });
});

test("a running turn is steered", async (t) => {
  const command = "touch waiting; until [ -e go ]; do sleep 0.01; done";
  const options = { ...(await model(t, calling("bash", { command }))), mode: "chug" };
  const { toolbox: session, workspace } = await open(t, options, Session);
  assert.equal(session.steer("Nobody listens."), false);
  const turn = session.run("Wait.");
  await until("the command runs", () => existsSync(join(workspace, "waiting")));
  assert.equal(session.steer("Turn left."), true);
  // Requests are taken in order, so the message has arrived once this has its answer.
  await session.status();
  writeFileSync(join(workspace, "go"), "");
  assert.match(JSON.stringify(JSON.parse((await turn).text).messages.at(-1)), /Turn left/);
});

test("a prompt takes images, and the model can change", async (t) => {
  const { toolbox: session, workspace } = await open(t, await model(t), Session);
  writeFileSync(join(workspace, "dot.png"), PNG);
  const { text } = await session.run("", { images: [join(workspace, "dot.png"), PNG] });
  assert.equal(text.match(/data:image\/png/g).length, 2);
  await assert.rejects(session.run("Look.", { images: [Buffer.from("text")] }), /no PNG/);

  const { baseUrl } = await model(t);
  await session.setModel("compatible/other", { baseUrl });
  const { model: name, messages } = JSON.parse((await session.run("Go on.")).text);
  assert.deepEqual([name, messages.length], ["other", 4]);
});
