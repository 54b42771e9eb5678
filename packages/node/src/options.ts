import type { Approver, CustomTool } from "./callbacks";
import type { Event, JsonObject, Mode } from "./values";

type Names = readonly string[];
/** Bytes, or text such as `"2G"`. */
type Size = number | string;

/** The policy. A relative path is relative to the workspace. */
export interface Options {
  /** Default: the current folder. */
  workspace?: string;
  /** Start from the user's and the project's settings files and the `PINFOLD_*` variables. */
  loadSettings?: boolean;
  /** Work in this fork of the workspace, which is made on first use. */
  draft?: string;
  /** Make that draft if it does not exist. Default: true. */
  createDraft?: boolean;
  /** Show commands a placeholder for each secret in the workspace's credential files. */
  placeholders?: boolean;
  configRoot?: string;
  stateDir?: string;
  mode?: Mode;
  readOnly?: boolean;
  /** A subset of the built-in tools. */
  tools?: Names;

  readRoots?: Names;
  writableRoots?: Names;
  hidden?: Names;
  readOnlyPaths?: Names;
  unprotect?: Names;
  allowOutsideWorkspace?: boolean;
  /** `NAME` passes a variable, and `NAME=VALUE` sets one. */
  env?: Names;
  envAllowList?: Names;
  /** Names of masks to lift, and files or folders whose secrets to show. */
  reveal?: Names;

  wholeRepository?: boolean;
  signCommits?: boolean;
  unsignedCommits?: boolean;

  allowHosts?: Names;
  /** `NAME@HOST[:PORT]`, or a preset such as `@npm`. Commands use these and never see them. */
  secrets?: Names;
  /** By the secret's name, in the shape that a settings file gives them. */
  secretSources?: Record<string, JsonObject>;
  allowPush?: Names;
  publish?: readonly number[];
  allowSockets?: Names;
  sshAgent?: boolean;
  allowLoopback?: boolean;
  unrestrictedNetwork?: boolean;

  sandbox?: boolean;
  backend?: "auto" | "namespaces" | "landlock" | "seatbelt";
  sessionExec?: boolean;
  allowUserNamespaces?: boolean;
  throwawayHome?: boolean;
  acceptLoss?: Names;
  maxMemory?: Size;
  maxProcesses?: number;
  maxTemp?: Size;

  /** Keep what commands and tools destroy, for undo. Default: true. */
  checkpoints?: boolean;
  undoMaxFileBytes?: Size;
  undoMaxBytes?: Size;
  undoMaxDays?: number;

  allowCommands?: Names;
  denyCommands?: Names;
  planCommands?: boolean;
  /** By name, in the shape that a settings file gives them. */
  hooks?: Record<string, JsonObject>;
  approveWorkspaceWrites?: boolean;
  approveTools?: Names;

  maxOutputLines?: number;
  maxOutputBytes?: Size;
  maxFileBytes?: Size;
  bashTimeoutMs?: number;
  bashTimeoutMaxMs?: number;

  customTools?: readonly CustomTool<never>[];
  approver?: Approver;
  /** Receives notices, network decisions, uses of secrets, and all of a session's events. */
  onEvent?: (event: Event) => void;
}

/** The policy, and the agent's own options. */
export interface SessionOptions extends Options {
  model?: string;
  baseUrl?: string;
  /** US dollars a million tokens: in, out, and optionally cache read and cache write. */
  price?: readonly number[];
  contextWindow?: number;
  maxOutputTokens?: number;
  reasoningEffort?: string;
  priceCatalog?: string;
  /** Each as `Name: value`. */
  modelHeaders?: readonly string[];
  maxRetries?: number;
  stallTimeoutMs?: number;
  maxCost?: number;
  maxTurns?: number;
  resume?: string;
  resumeLatest?: boolean;
  /** By name, in the shape that a settings file gives them. */
  mcpServers?: Record<string, JsonObject>;
  /** Added to the system prompt. */
  instructions?: string;
  /** Store the conversation, so that it can be resumed. Default: true. */
  history?: boolean;
}

/** An option's key in a settings file, which checks its value, or else the type that it must have. */
type Meaning = string | { type: "boolean" | "string" | "function" | "array" };

const TOOLBOX: Record<keyof Options, Meaning> = {
  workspace: "workspace",
  loadSettings: { type: "boolean" },
  draft: "draft",
  createDraft: { type: "boolean" },
  placeholders: { type: "boolean" },
  configRoot: "config_root",
  stateDir: "state_dir",
  mode: "mode",
  readOnly: "read_only",
  tools: "tools",
  readRoots: "sandbox.read_roots",
  writableRoots: "sandbox.writable_roots",
  hidden: "sandbox.hidden",
  readOnlyPaths: "sandbox.read_only",
  unprotect: "sandbox.unprotect",
  allowOutsideWorkspace: "sandbox.allow_outside_workspace",
  env: "sandbox.env",
  envAllowList: "sandbox.env_allow_list",
  reveal: "sandbox.reveal",
  wholeRepository: "sandbox.whole_repository",
  signCommits: "sandbox.sign_commits",
  unsignedCommits: "sandbox.unsigned_commits",
  allowHosts: "sandbox.allow_hosts",
  secrets: "sandbox.secrets",
  secretSources: "secret_sources",
  allowPush: "sandbox.allow_push",
  publish: "sandbox.publish",
  allowSockets: "sandbox.allow_sockets",
  sshAgent: "sandbox.ssh_agent",
  allowLoopback: "sandbox.allow_loopback",
  unrestrictedNetwork: "sandbox.unrestricted_network",
  sandbox: "sandbox.enabled",
  backend: "sandbox.backend",
  sessionExec: "sandbox.session_exec",
  allowUserNamespaces: "sandbox.allow_user_namespaces",
  throwawayHome: "sandbox.throwaway_home",
  acceptLoss: "sandbox.accept_loss",
  maxMemory: "sandbox.max_memory",
  maxProcesses: "sandbox.max_processes",
  maxTemp: "sandbox.max_temp",
  checkpoints: "undo.enabled",
  undoMaxFileBytes: "undo.max_file_bytes",
  undoMaxBytes: "undo.max_bytes",
  undoMaxDays: "undo.max_days",
  allowCommands: "commands.allow",
  denyCommands: "commands.deny",
  planCommands: "commands.in_plan",
  hooks: "hooks",
  approveWorkspaceWrites: "approvals.workspace_writes",
  approveTools: "approvals.tools",
  maxOutputLines: "limits.max_output_lines",
  maxOutputBytes: "limits.max_output_bytes",
  maxFileBytes: "limits.max_file_bytes",
  bashTimeoutMs: "limits.bash_timeout_ms",
  bashTimeoutMaxMs: "limits.bash_timeout_max_ms",
  customTools: { type: "array" },
  approver: { type: "function" },
  onEvent: { type: "function" },
};

const SESSION: Record<keyof SessionOptions, Meaning> = {
  ...TOOLBOX,
  model: "model",
  baseUrl: "base_url",
  price: "price",
  contextWindow: "context_window",
  maxOutputTokens: "max_output_tokens",
  reasoningEffort: "reasoning_effort",
  priceCatalog: "price_catalog",
  modelHeaders: "model_headers",
  maxRetries: "max_retries",
  stallTimeoutMs: "stall_timeout_ms",
  maxCost: "max_cost",
  maxTurns: "max_turns",
  resume: "resume",
  resumeLatest: "continue",
  mcpServers: "mcp_servers",
  instructions: { type: "string" },
  history: { type: "boolean" },
};

const ABOUT_TOOLS = /^(mode|tools|commands|hooks|approvals|limits)\b/;

/** Checks the options' names, and gives them the shape of a settings file. */
export function toSettings(options: SessionOptions, isSession: boolean): JsonObject {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw new TypeError("the options must be an object, such as { workspace: '.' }");
  }
  const known = new Map<string, Meaning>(Object.entries(isSession ? SESSION : TOOLBOX));
  const settings: JsonObject = {};
  for (const [name, value] of Object.entries(options)) {
    const meaning = known.get(name);
    if (meaning === undefined) {
      throw new TypeError(`unknown option ${name}; choose from ${[...known.keys()].join(", ")}`);
    } else if (value === undefined || value === null) {
      continue;
    } else if (typeof meaning === "string") {
      // JSON would turn these into null, and so a mistaken limit into none.
      if (!isPlain(value))
        throw new TypeError(`${name} cannot hold ${typeof value} data like this`);
      const [section = "", leaf] = meaning.split(".");
      settings[section] = leaf ? { ...(settings[section] as object), [leaf]: value } : value;
    } else if ((Array.isArray(value) ? "array" : typeof value) !== meaning.type) {
      throw new TypeError(`${name} must be of type ${meaning.type}`);
    }
  }
  return settings;
}

/** Its commands share their processes, `/tmp` and loopback, unless told not to. */
export function forSandbox(options: Options): Options {
  toSettings(options, false);
  for (const [name, key] of Object.entries(TOOLBOX)) {
    const isAboutTools = typeof key === "string" ? ABOUT_TOOLS.test(key) : name === "customTools";
    if (isAboutTools && (options[name as keyof Options] ?? null) !== null) {
      throw new TypeError(`${name} is for a Toolbox's tools, and a sandbox would not obey it`);
    }
  }
  return { ...options, sessionExec: options.sessionExec ?? true };
}

function isPlain(value: unknown): boolean {
  if (Array.isArray(value)) return Array.from(value).every(isPlain);
  if (typeof value === "object" && value !== null) {
    const prototype: unknown = Object.getPrototypeOf(value);
    return (prototype === Object.prototype || !prototype) && Object.values(value).every(isPlain);
  }
  return typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
}

/** Names options as the caller wrote them. */
export function inCallersTerms(message: string): string {
  return Object.entries(SESSION).reduce(
    (text, [name, key]) =>
      typeof key === "string" && /[._]/.test(key)
        ? text.replace(new RegExp(`(?<![\\w./])${key.replace(".", "\\.")}\\b`, "g"), name)
        : text,
    message,
  );
}
