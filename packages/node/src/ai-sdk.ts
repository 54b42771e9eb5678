// A sandbox session and tools for the Vercel AI SDK. Only its types are used, so this loads none of it.

import type {
  Experimental_SandboxProcess as SandboxProcess,
  Experimental_SandboxSession as SandboxSession,
  ToolSet,
} from "ai" with { "resolution-mode": "import" };
import { Readable, Writable } from "node:stream";

import { forSandbox, type Options } from "./options";
import { Sandbox } from "./sandbox";
import type { Toolbox } from "./toolbox";
import type { Content, JsonObject, ProgramOptions } from "./values";

export interface PinfoldSandboxSession extends SandboxSession, AsyncDisposable {
  /** For grants, review, undo and drafts. */
  readonly sandbox: Sandbox;
  /** A session in a new draft, which starts with the files as this one has them now. */
  fork(name: string): Promise<PinfoldSandboxSession>;
  /** Ends every process. */
  close(): Promise<void>;
}

type SpawnOptions = Parameters<SandboxSession["spawn"]>[0];

/** What `experimental_sandbox` takes. */
export async function createSandbox(options: Options = {}): Promise<PinfoldSandboxSession> {
  // The SDK's tools show the model all that a command prints, so no mask can help.
  const sandbox = await Sandbox.open({
    ...forSandbox(options),
    placeholders: options.placeholders ?? true,
  });

  const session: PinfoldSandboxSession = {
    sandbox,
    description:
      `A sandbox on the user's machine. Commands run with bash in ${await sandbox.workingDir()}. ` +
      "Files outside that folder and the network are out of reach, unless the user granted them.",

    async run({ command, maxOutputLength: limit, ...rest }) {
      if (limit !== undefined && !(Number.isSafeInteger(limit) && limit > 0)) {
        throw new TypeError("maxOutputLength must be a whole number above zero");
      }
      const output = { stdout: new Text(limit), stderr: new Text(limit) };
      const { exitCode } = await sandbox.exec(["bash", "-c", command], {
        ...programOptions(rest),
        onOutput: (stream, data) => output[stream].add(data),
      });
      const [stdout, stderr] = [output.stdout.end(), output.stderr.end()];
      const lengths = { stdoutLength: output.stdout.length, stderrLength: output.stderr.length };
      return { exitCode, stdout, stderr, ...(limit === undefined ? {} : lengths) };
    },

    spawn: (async ({ command, stdin, ...rest }: SpawnOptions): Promise<SandboxProcess> => {
      const child = await sandbox.spawn(["bash", "-c", command], {
        ...programOptions(rest),
        stdin,
      });
      return {
        ...(child.stdin && { stdin: Writable.toWeb(child.stdin) }),
        stdout: toWeb(child.stdout),
        stderr: toWeb(child.stderr),
        wait: async () => ({ exitCode: await child.wait() }),
        kill: () => child.kill(),
      };
    }) as unknown as SandboxSession["spawn"],

    async readFile({ path, abortSignal: signal }) {
      const chunks = sandbox.readChunks(path, { signal });
      const first = await unlessMissing(chunks.next());
      return first && fromChunks(chunks, first.value ? [first.value] : []);
    },
    readBinaryFile: ({ path, abortSignal: signal }) =>
      unlessMissing(sandbox.readBytes(path, { signal })),
    async readTextFile({ path, abortSignal: signal, encoding = "utf-8", startLine, endLine }) {
      const bytes = await unlessMissing(sandbox.readBytes(path, { signal }));
      const text = bytes?.toString(encoding as BufferEncoding) ?? null;
      if (text === null || (startLine === undefined && endLine === undefined)) return text;
      // Each line is followed by its own ending.
      const parts = text.split(/(\r\n|\n|\r)/);
      const end = endLine === undefined ? undefined : Math.max(2 * endLine - 1, 0);
      return parts.slice(2 * (Math.max(startLine ?? 1, 1) - 1), end).join("");
    },

    writeFile: ({ path, content, abortSignal: signal }) =>
      sandbox.writeBytes(path, content, { signal }),
    writeBinaryFile: ({ path, content, abortSignal: signal }) =>
      sandbox.writeBytes(path, content, { signal }),
    writeTextFile: async ({ path, content, encoding = "utf-8", abortSignal: signal }) =>
      sandbox.writeBytes(path, Buffer.from(content, encoding as BufferEncoding), { signal }),

    async stat({ path, abortSignal: signal }) {
      const entry = await unlessMissing(sandbox.stat(path, { signal }), "ENOTDIR");
      return entry && { type: entry.kind === "symlink" ? "other" : entry.kind, size: entry.size };
    },
    async listDirectory({ path, abortSignal: signal }) {
      const entries = await unlessMissing(sandbox.list(path, { signal }));
      return entries && entries.map(({ name, kind }) => ({ name, type: kind }));
    },
    deleteFile: async ({ path, abortSignal: signal }) =>
      (await unlessMissing(sandbox.remove(path, { signal }))) !== null,

    async fork(name) {
      await sandbox.fork(name);
      return createSandbox({ ...options, workspace: sandbox.workspace, draft: name });
    },
    close: () => sandbox.close(),
    [Symbol.asyncDispose]: () => session.close(),
  };
  return session;
}

/** The toolbox's tools, for `tools:`. One that fails throws, which the SDK tells the model. */
export async function createTools(toolbox: Toolbox): Promise<ToolSet> {
  const tools = (await toolbox.tools()).map(({ name, description, inputSchema }) => {
    const tool = {
      description,
      inputSchema: standardSchema(nullable(inputSchema)),
      async execute(input: JsonObject, { abortSignal: signal }: { abortSignal?: AbortSignal }) {
        const { isError, text, content } = await toolbox.call(name, input, { signal });
        if (isError) throw new Error(text);
        return content.some((part) => part.type === "image") ? content : text;
      },
      toModelOutput: ({ output }: { output: string | Content[] }) =>
        typeof output === "string"
          ? { type: "text" as const, value: output }
          : { type: "content" as const, value: output.map(modelPart) },
    } satisfies ToolSet[string];
    return [name, tool] as const;
  });
  return Object.fromEntries(tools);
}

function modelPart(part: Content) {
  if (part.type === "text") return part;
  const data = { type: "data" as const, data: part.data };
  return { type: "file" as const, mediaType: part.mimeType, data };
}

/** The toolbox checks the arguments itself, and its errors tell the model more. */
function standardSchema(schema: JsonObject) {
  const json = (): JsonObject => structuredClone(schema);
  return {
    "~standard": {
      version: 1 as const,
      vendor: "pinfold",
      validate: (value: unknown) => ({ value: value as JsonObject }),
      jsonSchema: { input: json, output: json },
    },
  };
}

/** A strict schema requires every argument, so an optional one must take null, as tools do. */
function nullable(schema: JsonObject): JsonObject {
  const {
    items,
    properties,
    required = [],
  } = schema as {
    items?: JsonObject;
    properties?: Record<string, JsonObject>;
    required?: string[];
  };
  const orNull = ({ description, ...rest }: JsonObject): JsonObject => ({
    anyOf: [rest, { type: "null" }],
    description,
  });
  const each = Object.entries(properties ?? {}).map(([name, it]) => [
    name,
    required.includes(name) ? nullable(it) : orNull(nullable(it)),
  ]);
  return {
    ...schema,
    ...(items && !Array.isArray(items) && { items: nullable(items) }),
    ...(properties && { properties: Object.fromEntries(each) }),
  };
}

function programOptions(options: Omit<SpawnOptions, "command">): ProgramOptions {
  return { cwd: options.workingDirectory, env: options.env, signal: options.abortSignal };
}

async function unlessMissing<T>(work: Promise<T>, ...otherCodes: string[]): Promise<T | null> {
  try {
    return await work;
  } catch (error) {
    const { code = "" } = (error ?? {}) as NodeJS.ErrnoException;
    if (["ENOENT", ...otherCodes].includes(code)) return null;
    throw error;
  }
}

/** Node's own conversion counts chunks for bytes, and so would hold far too much. */
function toWeb(stream: Readable): ReadableStream<Uint8Array> {
  return fromChunks(stream[Symbol.asyncIterator](), [], () => stream.destroy());
}

function fromChunks(
  chunks: AsyncIterator<Buffer, void>,
  first: Buffer[],
  stop: () => unknown = () => chunks.return?.(),
): ReadableStream<Uint8Array> {
  return new ReadableStream({
    start: (controller) => first.forEach((chunk) => controller.enqueue(chunk)),
    async pull(controller) {
      const next = await chunks.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: async () => void (await stop()),
  });
}

/** The start of a stream's text, and the length of all of it. */
class Text {
  length = 0;
  #kept = "";
  readonly #decoder = new TextDecoder("utf-8", { ignoreBOM: true });

  constructor(readonly limit = Infinity) {}

  add(data?: Buffer): void {
    const text = this.#decoder.decode(data, { stream: data !== undefined });
    this.#kept += text.slice(0, Math.max(this.limit - this.length, 0));
    this.length += text.length;
  }

  end(): string {
    this.add();
    // A cut can part a surrogate pair.
    return this.#kept.replace(/\p{Surrogate}$/u, "");
  }
}
