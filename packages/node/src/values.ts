export type Mode = "plan" | "create" | "chug";

export type JsonObject = Record<string, unknown>;

/** A tool as a model sees it. */
export interface ToolInfo {
  name: string;
  description: string;
  inputSchema: JsonObject;
}

export type Content =
  { type: "text"; text: string } | { type: "image"; mimeType: string; /** Base64. */ data: string };

/** Access that can be added to a running toolbox. */
export interface Grant {
  kind: "read_root" | "writable_root" | "host" | "secret" | "remote";
  target: string;
}

/** A call's outcome. An error's text is `{"error": CODE, "message": …}`. */
export interface Result {
  isError: boolean;
  text: string;
  content: Content[];
  /** The grants that would lift what the policy refused. */
  suggestedGrants: Grant[];
}

export type Bytes = Uint8Array | string;

export interface Abortable {
  /** Kills the program, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface ProgramOptions extends Abortable {
  cwd?: string;
  /** Added to the variables that every command has. */
  env?: Record<string, string>;
}

export interface ExecOptions extends ProgramOptions {
  stdin?: Bytes;
  /** Then the program is killed, and the call rejects with a `TimeoutError`. */
  timeoutMs?: number;
  /** Gets the output as it comes, in place of the result. The program waits for its promise. */
  onOutput?: (stream: "stdout" | "stderr", data: Buffer) => unknown;
}

export interface SpawnOptions extends ProgramOptions {
  /** Keep its input open. */
  stdin?: boolean;
  /** Give it a terminal, perhaps of so many columns and rows. */
  pty?: boolean | readonly [number, number];
}

/** How a program ended. Its output is neither capped nor masked. */
export interface ExecResult {
  /** A signal gives 128 plus its number. */
  exitCode: number;
  stdout: Buffer;
  stderr: Buffer;
  /** What the sandbox refused it, and whatever else the user should know. */
  notices: string[];
}

/** A file or a folder in the sandbox. */
export interface Entry {
  name: string;
  kind: "file" | "directory" | "symlink" | "other";
  size: number;
  /** Its permission bits. */
  mode: number;
  /** In seconds since 1970. */
  modified: number;
}

/** A picture for a prompt: its file's path, its bytes, or an image from a result's `content`. */
export type Image = string | Uint8Array | { /** Base64. */ data: string };

export interface CallOptions {
  /** Ends the call with an `aborted` result, and kills its command. */
  signal?: AbortSignal;
  /** Receives a command's output as it is printed. */
  onOutput?: (text: string) => void;
}

/** Something that needs a yes. Its text comes from a model: escape it before showing it. */
export interface Approval {
  tool: string;
  reason: string;
  action:
    | {
        kind: "command";
        command: string;
        cwd: string;
        segments: { text: string; reason: string }[];
      }
    | { kind: "write"; paths: string[]; diff: string }
    | { kind: "call"; arguments: JsonObject }
    | { kind: "connect"; host: string; port: number };
  /** The rule that the answer `"always"` would add for the session. */
  always: { kind: string; rule?: string | string[] } | null;
}

/** `true` is `"once"`. `{ no }` declines with a message for the model. Anything else is a no. */
export type Answer = boolean | "once" | "always" | { no: string };

/** An object with a `type`, as `pinfold run --json` prints it. Later releases add types. */
export interface Event extends JsonObject {
  type: string;
}

export interface Job {
  id: string;
  command: string;
  running: boolean;
  exitCode: number | null;
  signal: string | null;
}

/** A change to a file that the host would run. It waits for the user. */
export interface HeldChange {
  /** From the workspace if it lies there, and otherwise absolute. */
  path: string;
  action: "create" | "modify" | "delete" | (string & {});
  /** The program that would run or obey the file. */
  runBy: string | null;
  /** A command wrote it, so escape it before you show it. */
  diff: string;
  /** The host's file has changed since, so it cannot be accepted. */
  conflict: boolean;
  staged: boolean;
  committed: boolean;
}

/** An agent's turn, or else a call that changed something, or an undo or redo. */
export interface Step {
  id: number;
  /** In seconds since 1970. */
  time: number;
  /** The way in, such as `node`, `mcp` or `exec`. */
  origin: string;
  /** The start of its command or prompt. A model may have written it. */
  command: string;
  created: number;
  modified: number;
  deleted: number;
  /** How many of git's own files it changed. The other counts leave those out. */
  git: number;
  undone: boolean;
}

export interface UndoOptions {
  /** Take back the step with this id, and all later ones. */
  to?: number;
  /** Take back only these paths. */
  paths?: readonly string[];
}

/** What an undo or redo did. */
export interface Undone {
  changed: number;
  /** The paths that were left alone to spare your work, each with the reason. */
  skipped: Record<string, string>;
  /** The paths that could not be restored, each with the cause. */
  failed: Record<string, string>;
}

/** How a turn ended. */
export interface Outcome {
  reason:
    | "finished"
    | "budget"
    | "max_turns"
    | "cancelled"
    | "error"
    | "refused"
    | "cut_off"
    | "empty"
    | "incomplete"
    | (string & {});
  /** What the model said after its last tool call. */
  text: string;
  /** The session's cost so far, or null when the price is unknown. */
  costUsd: number | null;
  /** What stopped the turn, unless it finished or was cancelled. */
  message: string | null;
}

export interface Status {
  model: string;
  mode: Mode;
  busy: boolean;
  costUsd: number | null;
  requests: number;
  usage: JsonObject;
  contextTokens: number;
  contextWindow: number | null;
}
