import { Bridge } from "./bridge";
import { describeTool, reply } from "./callbacks";
import type { Draft, DraftDiff, DraftFile, Merged } from "./drafts";
import { PinfoldError, TimeoutError } from "./errors";
import { forSandbox, type Options, type SessionOptions, toSettings } from "./options";
import { type Pipes, Process } from "./process";
import { type Endpoint, type Input, Kind, pieces, Stream } from "./streams";
import type {
  Abortable,
  Bytes,
  Entry,
  Event,
  ExecOptions,
  ExecResult,
  Grant,
  HeldChange,
  JsonObject,
  ProgramOptions,
  SpawnOptions,
  Step,
  ToolInfo,
  Undone,
  UndoOptions,
} from "./values";

export interface Opened {
  workspace: string;
  draft: string | null;
  tools: ToolInfo[];
  notices: string[];
  session: string;
}

const unclosed = new FinalizationRegistry((bridge: Bridge) => bridge.abandon());

/** Programs and files under a policy. Paths start in the workspace, and calls may overlap. */
export class Sandbox {
  /** Resolved through symlinks. */
  readonly workspace: string;
  /** The draft that it works in. */
  readonly draft: string | null;
  /** What the user should be told about the settings that were loaded. */
  readonly notices: readonly string[];
  #endpoint?: Promise<Endpoint>;

  protected constructor(
    protected readonly bridge: Bridge,
    opened: Opened,
  ) {
    this.workspace = opened.workspace;
    this.draft = opened.draft;
    this.notices = opened.notices;
    unclosed.register(this, bridge);
  }

  /** Checks the options. A wrong one rejects with a `TypeError` that names it. */
  static async open(options: Options = {}): Promise<Sandbox> {
    return new Sandbox(...(await connect(forSandbox(options), (it) => options.onEvent?.(it))));
  }

  /** Runs a program to its end, with no shell and no command rule. */
  async exec(argv: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const { stdin = "", timeoutMs, onOutput, signal } = options;
    if (timeoutMs !== undefined && !(Number.isFinite(timeoutMs) && timeoutMs >= 0)) {
      throw new TypeError("timeoutMs must be finite and not negative");
    }
    const timeout_ms = timeoutMs && Math.min(Math.ceil(timeoutMs), Number.MAX_SAFE_INTEGER);
    const printed = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    const take = onOutput ?? ((name, data) => printed[name].push(data));
    const ending = await this.#operate<{
      exit_code: number;
      timed_out: boolean;
      notices: string[];
    }>(
      { method: "exec", ...program(argv, options), timeout_ms },
      signal,
      pieces(stdin),
      (kind, data) => take(kind === Kind.Data ? "stdout" : "stderr", data),
    );
    const [stdout, stderr] = [Buffer.concat(printed.stdout), Buffer.concat(printed.stderr)];
    if (ending.timed_out) {
      throw new TimeoutError(`the command timed out after ${timeoutMs} ms`, stdout, stderr);
    }
    return { exitCode: ending.exit_code, stdout, stderr, notices: ending.notices };
  }

  /** Starts a program. */
  async spawn(argv: readonly string[], options: SpawnOptions = {}): Promise<Process> {
    const { stdin = false, signal } = options;
    const pty = options.pty === true ? [80, 24] : options.pty || undefined;
    const request = { method: "spawn", ...program(argv, options), stdin, pty };
    const control = await this.#stream(signal);
    const pipes: Pipes = {};
    try {
      await control.send(request);
      const process = await control.result<number>();
      const wanted = { stdin: stdin || pty, stdout: true, stderr: !pty };
      for (const pipe of (["stdin", "stdout", "stderr"] as const).filter((it) => wanted[it])) {
        const stream = (pipes[pipe] = await this.#stream(signal));
        await stream.send({ method: "attach", process, pipe });
        await stream.result();
      }
      return new Process(control, pipes, (size) =>
        this.#operate({ method: "resize", process, size }),
      );
    } catch (error) {
      [control, ...Object.values(pipes)].forEach((stream) => stream.close());
      throw error;
    }
  }

  /** A file's content as commands see it, or its first `limit` bytes. */
  async readBytes(path: string, options: Abortable & { limit?: number } = {}): Promise<Buffer> {
    const { limit = Infinity } = options;
    if (!(limit >= 0)) throw new TypeError("limit must not be negative");
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of this.readChunks(path, options)) {
      chunks.push(chunk);
      if ((size += chunk.length) >= limit) break;
    }
    return Buffer.concat(chunks, Math.min(size, limit));
  }

  /** A file's content, a piece at a time. */
  async *readChunks(path: string, { signal }: Abortable = {}): AsyncGenerator<Buffer, void> {
    const stream = await this.#stream(signal);
    try {
      await stream.send({ method: "read", path });
      for (;;) {
        const [kind, data] = await stream.receive();
        if (kind === Kind.Json) return void stream.resultOf(data);
        yield data;
      }
    } finally {
      stream.close();
    }
  }

  /** Creates or overwrites a file, and the folders above it. It may come in pieces. */
  async writeBytes(
    path: string,
    content: Bytes | Input,
    { signal }: Abortable = {},
  ): Promise<void> {
    await this.#operate({ method: "write", path }, signal, pieces(content));
  }

  /** What a path leads to, through symlinks. */
  stat(path: string, { signal }: Abortable = {}): Promise<Entry> {
    return this.#operate({ method: "stat", path }, signal);
  }

  /** A folder's entries by name, without the hidden ones. A symlink is listed as itself. */
  list(path = ".", { signal }: Abortable = {}): Promise<Entry[]> {
    return this.#operate({ method: "list", path }, signal);
  }

  /** Creates a folder and those above it, unless it is there. */
  async makeDir(path: string, { signal }: Abortable = {}): Promise<void> {
    await this.#operate({ method: "make_dir", path }, signal);
  }

  /** Removes a file or a symlink. With `recursive`, also a folder and all that it holds. */
  async remove(path: string, options: Abortable & { recursive?: boolean } = {}): Promise<void> {
    const { recursive = false, signal } = options;
    await this.#operate({ method: "remove", path, recursive }, signal);
  }

  /** Lets the host reach a server in the sandbox. Gives its port on the host's loopback. */
  publish(port: number): Promise<number> {
    return this.bridge.request({ method: "publish", port });
  }

  /** Widens the policy at once, for running jobs too. */
  async grant({ kind, target }: Grant): Promise<void> {
    if (!["read_root", "writable_root", "host", "secret", "remote"].includes(kind)) {
      throw new TypeError("a grant's kind is read_root, writable_root, host, secret or remote");
    }
    await this.bridge.request({ method: "grant", kind, target });
  }

  /** Withdraws a granted root, and says whether there was one. Jobs and temporary state are lost. */
  revoke(root: string): Promise<boolean> {
    return this.bridge.request({ method: "revoke", path: root });
  }

  /** The changes to what the host would run that wait for the user, by path. */
  async review(): Promise<HeldChange[]> {
    const request = { method: "review", action: "changes" };
    return (await this.bridge.request<JsonObject[]>(request)).map(camelCased<HeldChange>);
  }

  /** Writes to the host exactly what a change from the latest `review()` shows. */
  async accept({ path, diff }: HeldChange): Promise<void> {
    await this.bridge.request({ method: "review", action: "accept", path, diff });
  }

  /** Drops such a change. Gives a warning for the user if git still has its content. */
  async reject({ path, diff }: HeldChange): Promise<string | null> {
    return this.bridge.request({ method: "review", action: "reject", path, diff });
  }

  /** The workspace's steps, newest first, whichever process made them. */
  steps(): Promise<Step[]> {
    return this.bridge.request({ method: "timeline", action: "steps" });
  }

  /** A unified diff of the step with that id, or else of the latest that still stands. */
  async diff(step?: number): Promise<string> {
    return this.bridge.request({ method: "timeline", action: "diff", step: stepId(step) });
  }

  /** Takes back the latest step, and leaves alone what you have changed since. Null if there is none. */
  async undo({ to, paths = [] }: UndoOptions = {}): Promise<Undone | null> {
    return this.bridge.request({ method: "timeline", action: "undo", to: stepId(to), paths });
  }

  /** Brings back what the last undo took, unless a step has followed it. */
  redo(): Promise<Undone | null> {
    return this.bridge.request({ method: "timeline", action: "redo" });
  }

  /** Where commands start: `workspace`, except in a draft on a backend without mounts. */
  async workingDir(): Promise<string> {
    if (this.draft === null) return this.workspace;
    const { exitCode, stdout, stderr } = await this.exec(["/bin/sh", "-c", "pwd -P"]);
    if (exitCode !== 0) throw new PinfoldError(`the draft's folder is gone: ${String(stderr)}`);
    return String(stdout).slice(0, -1);
  }

  /** The workspace's drafts, whichever process made them. */
  async drafts(): Promise<Draft[]> {
    return (await this.#onDraft<JsonObject[]>("list")).map(camelCased<Draft>);
  }

  /** Makes a draft of the files as this sandbox has them now, or of the draft `source`. */
  async fork(name: string, { source }: { source?: string } = {}): Promise<void> {
    await this.#onDraft("fork", name, { source });
  }

  /** What a draft, by default this sandbox's own, has that is not applied. */
  async diffDraft(name?: string): Promise<DraftDiff> {
    const diff = await this.#onDraft<Omit<DraftDiff, "files"> & { files: JsonObject[] }>(
      "diff",
      name,
    );
    return { ...diff, files: diff.files.map(camelCased<DraftFile>) };
  }

  /** Merges a draft, or only `paths`, into the workspace. A conflict changes nothing. */
  async applyDraft(name?: string, { paths }: { paths?: readonly string[] } = {}): Promise<Merged> {
    // To the bridge, no paths mean all of them.
    if (paths?.length === 0) throw new TypeError("paths must be a list of one path or more");
    return this.#onDraft("apply", name, { paths: paths ?? [] });
  }

  /** Merges the workspace's changes into a draft, with markers where they conflict. */
  updateDraft(name?: string): Promise<Merged> {
    return this.#onDraft("update", name);
  }

  /** Drops a draft, with any work that is not applied. No sandbox may be open in it. */
  async dropDraft(name: string): Promise<void> {
    await this.#onDraft("drop", name);
  }

  /** Brings back a dropped draft, for as long as undo keeps steps. */
  async restoreDraft(name: string): Promise<void> {
    await this.#onDraft("restore", name);
  }

  /** Ends every process and removes the temporary files. Node's exit does so too. */
  close(): Promise<void> {
    return this.bridge.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #onDraft<T>(action: string, name?: string, details: JsonObject = {}): Promise<T> {
    return this.bridge.request({ method: "drafts", action, name, ...details });
  }

  async #stream(signal?: AbortSignal): Promise<Stream> {
    this.#endpoint ??= this.bridge.request({ method: "streams" });
    const stream = new Stream(this.bridge, await this.#endpoint, signal);
    // A sandbox that was dropped unclosed lasts as long as its programs.
    void this.bridge.hold(new Promise((closed) => stream.socket.once("close", closed)));
    return stream;
  }

  async #operate<T>(
    request: JsonObject,
    signal?: AbortSignal,
    input?: Input,
    sink?: (kind: Kind, data: Buffer) => unknown,
  ): Promise<T> {
    const stream = await this.#stream(signal);
    try {
      await stream.send(request, input);
      return await stream.result(sink);
    } finally {
      stream.close();
    }
  }
}

export function openRequest(options: SessionOptions, agent?: JsonObject): JsonObject {
  return {
    method: "open",
    origin: "node",
    options: toSettings(options, agent !== undefined),
    read_files: options.loadSettings === true,
    read_variables: options.loadSettings === true,
    placeholders: options.placeholders === true,
    resume_draft: options.createDraft === false,
    tools: (options.customTools ?? []).map(describeTool),
    approver: Boolean(options.approver),
    events: Boolean(options.onEvent),
    agent,
  };
}

export async function connect(
  options: SessionOptions,
  event: (event: Event) => void,
  agent?: JsonObject,
): Promise<[Bridge, Opened]> {
  const request = openRequest(options, agent);
  const bridge = new Bridge({
    event,
    question: (question, signal) => reply(question, options, signal),
  });
  try {
    return [bridge, await bridge.request<Opened>(request)];
  } catch (error) {
    await bridge.close();
    throw error;
  }
}

/** JSON would turn `NaN` into null, and so a mistaken id into the latest step. */
function stepId(id: number | undefined): number | undefined {
  if (id === undefined || Number.isSafeInteger(id)) return id;
  throw new TypeError(`a step's id is a whole number, not ${String(id)}`);
}

function program(argv: readonly string[], { cwd, env = {} }: ProgramOptions): JsonObject {
  if (!Array.isArray(argv))
    throw new TypeError('argv is a list of words, such as ["sh", "-c", "ls"]');
  return { argv, cwd, env };
}

export function camelCased<T>(object: JsonObject): T {
  const rename = (key: string): string =>
    key.replace(/_(\w)/g, (_, letter: string) => letter.toUpperCase());
  return Object.fromEntries(
    Object.entries(object).map(([key, value]) => [rename(key), value]),
  ) as T;
}
