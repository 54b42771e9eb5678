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
  kind: "read_root" | "writable_root" | "host";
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

/** How a turn ended. */
export interface Outcome {
  reason: "finished" | "budget" | "max_turns" | "cancelled" | "error" | (string & {});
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
