// The interface that programs written for `@clarvis/agent-tools` 0.1 expect.

import { requestOnce } from "./bridge";
import { messageOf, StartupError, ToolError } from "./errors";
import type { Options } from "./options";
import { type Opened, openRequest } from "./sandbox";
import { failure, Toolbox } from "./toolbox";
import type { JsonObject, ToolInfo } from "./values";
import { warn } from "./warnings";

const LIMITS = {
  maxOutputBytes: { variable: "MAX_OUTPUT_BYTES", otherwise: 50_000 },
  maxFileBytes: { variable: "MAX_FILE_BYTES", otherwise: 20_000_000 },
  bashTimeoutMs: { variable: "BASH_TIMEOUT_MS", otherwise: 120_000 },
  bashTimeoutMaxMs: { variable: "BASH_TIMEOUT_MAX_MS", otherwise: 600_000 },
};
type Limits = Record<keyof typeof LIMITS, number>;

/** Pinfold's own options are accepted beside these. */
export interface AgentToolsOptions
  extends Omit<Options, "workspace" | keyof Limits>, Partial<Limits> {
  workspaceRoot: string;
  /** With `false`, the file tools may leave the workspace. Commands stay confined. */
  confineToWorkspace?: boolean;
  /** Ignored: the search is built in. */
  probeRipgrep?: () => boolean;
}

export interface ServerConfig extends AgentToolsOptions {
  maxOutputBytes: number;
  maxFileBytes: number;
  bashTimeoutMs: number;
  bashTimeoutMaxMs: number;
  readOnly: boolean;
  confineToWorkspace: boolean;
  ripgrepAvailable: boolean;
}

export interface DispatchResult {
  isError: boolean;
  text: string;
}

export interface ToolDef extends ToolInfo {
  /** Calls the tool under `config`'s policy, and throws its error as a `ToolError`. */
  handler(args: JsonObject, config: ServerConfig, signal?: AbortSignal): Promise<string>;
}

export interface AgentTools {
  readonly config: ServerConfig;
  listTools(): ToolInfo[];
  callTool(name: string, args?: JsonObject): Promise<DispatchResult>;
  /** Optional: the process also ends when this object is collected, or Node exits. */
  close(): Promise<void>;
}

const surfaces = new WeakMap<ServerConfig, ToolInfo[]>();
const toolboxes = new WeakMap<ServerConfig, Promise<Toolbox>>();

/** The tools for one workspace. No process is kept before the first call. */
export function createAgentTools(options: AgentToolsOptions): AgentTools {
  const config = resolveConfig(options);
  return {
    config,
    listTools: () => listTools(config),
    callTool: (name, args = {}) => dispatch(name, args, config),
    close: async () => (await toolboxes.get(config)?.catch(() => undefined))?.close(),
  };
}

/** Checks the options and fills in the defaults. A wrong one throws a `StartupError`. */
export function resolveConfig(options: AgentToolsOptions): ServerConfig {
  if (typeof options?.workspaceRoot !== "string" || options.workspaceRoot === "") {
    throw new StartupError("workspaceRoot is required: name the folder to work in");
  }
  const limits = Object.entries(LIMITS).map(([name, it]) => [
    name,
    options[name as keyof Limits] ?? it.otherwise,
  ]);
  const config: ServerConfig = {
    ...options,
    ...(Object.fromEntries(limits) as Limits),
    readOnly: options.readOnly ?? false,
    confineToWorkspace: options.confineToWorkspace ?? !options.allowOutsideWorkspace,
    ripgrepAvailable: false,
  };
  if (typeof config.confineToWorkspace !== "boolean") {
    throw new StartupError("confineToWorkspace must be true or false");
  }
  const { workspace, tools } = inspect(toOptions(config));
  config.workspaceRoot = workspace;
  surfaces.set(config, tools);
  return Object.freeze(config);
}

/** A config from flags and variables. Arguments that it does not know are the program's own. */
export function buildConfig(
  argv: readonly string[],
  env: Record<string, string | undefined>,
): ServerConfig {
  const variable = (name: string): [string, string | undefined] =>
    env[`PINFOLD_${name}`] === undefined
      ? [name, env[name]]
      : [`PINFOLD_${name}`, env[`PINFOLD_${name}`]];
  const at = argv.findLastIndex(
    (word) => word === "--workspace" || word.startsWith("--workspace="),
  );
  const flag =
    argv[at] === "--workspace" ? (argv[at + 1] ?? "") : argv[at]?.slice("--workspace=".length);
  const workspaceRoot = flag ?? variable("WORKSPACE_ROOT")[1];
  if (!workspaceRoot || workspaceRoot.startsWith("--")) {
    throw new StartupError("name the workspace with --workspace DIR or WORKSPACE_ROOT");
  }
  const outside = variable("ALLOW_OUTSIDE_WORKSPACE");
  if (toBoolean(...outside) && !outside[0].startsWith("PINFOLD_")) {
    warn(`${outside[0]} lets the file tools leave the workspace`);
  }
  const limits = Object.entries(LIMITS).map(([name, it]) => [
    name,
    toCount(...variable(it.variable)),
  ]);
  return resolveConfig({
    workspaceRoot,
    readOnly: toBoolean(...variable("READ_ONLY")) || argv.includes("--read-only"),
    confineToWorkspace: !toBoolean(...outside) && !argv.includes("--allow-outside-workspace"),
    ...(Object.fromEntries(limits) as Partial<Limits>),
  });
}

export function listTools(config: ServerConfig): ToolInfo[] {
  return structuredClone(surfaces.get(config) ?? inspect(toOptions(config)).tools);
}

/** Calls a tool. Calls with one config share a toolbox. It never rejects. */
export async function dispatch(
  name: string,
  args: JsonObject,
  config: ServerConfig,
  signal?: AbortSignal,
): Promise<DispatchResult> {
  try {
    const toolbox = toolboxes.get(config) ?? Toolbox.open(toOptions(config));
    toolboxes.set(config, toolbox);
    const { isError, text, content } = await (await toolbox).call(name, args, { signal });
    const isImage = content.some((part) => part.type === "image");
    return { isError, text: isImage ? "(an image, which only Toolbox.call can return)" : text };
  } catch (thrown) {
    toolboxes.delete(config);
    return { isError: true, text: failure("io_error", messageOf(thrown)).text };
  }
}

/** The nine tools, or the four that only read. */
export function selectSurface(readOnly: boolean): ToolDef[] {
  return inspect({ workspace: __dirname, readOnly: Boolean(readOnly) }).tools.map((tool) => ({
    ...tool,
    async handler(args, config, signal) {
      const { isError, text } = await dispatch(tool.name, args, config, signal);
      if (!isError) return text;
      const { error, message, ...fields } = JSON.parse(text) as { error: string; message: string };
      throw new ToolError(error, message, fields);
    },
  }));
}

export function getTool(
  name: string,
  surface: ToolDef[] = selectSurface(false),
): ToolDef | undefined {
  return surface.find((tool) => tool.name === name);
}

function toOptions(config: ServerConfig): Options {
  const { workspaceRoot, confineToWorkspace, ...rest }: Partial<ServerConfig> = config;
  delete rest.probeRipgrep;
  delete rest.ripgrepAvailable;
  return { ...rest, workspace: workspaceRoot, allowOutsideWorkspace: confineToWorkspace === false };
}

function inspect(options: Options): Opened {
  try {
    return requestOnce(openRequest(options));
  } catch (thrown) {
    throw thrown instanceof TypeError ? new StartupError(thrown.message) : thrown;
  }
}

function toBoolean(name: string, value = ""): boolean {
  const word = value.trim().toLowerCase();
  if (["1", "true", "yes", "on"].includes(word)) return true;
  if (["0", "false", "no", "off", ""].includes(word)) return false;
  throw new StartupError(`${name} must be 1, true, yes or on, or 0, false, no or off`);
}

function toCount(name: string, value = ""): number | undefined {
  if (value.trim() === "") return undefined;
  if (/^\s*0*[1-9]\d*\s*$/.test(value)) return Number(value);
  throw new StartupError(`${name} must be a whole number above zero`);
}
