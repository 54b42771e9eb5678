// One CommonJS build serves `require` and `import`, so that each class exists once.

export { PinfoldError, StartupError, TimeoutError, ToolError } from "./errors";
export { binaryPath } from "./binary";
export { defineTool } from "./callbacks";
export { Process } from "./process";
export { Sandbox } from "./sandbox";
export { Session } from "./session";
export { Toolbox } from "./toolbox";
export { setWarnSink } from "./warnings";
export {
  buildConfig,
  createAgentTools,
  dispatch,
  getTool,
  listTools,
  resolveConfig,
  selectSurface,
} from "./agent-tools";

export type {
  AgentTools,
  AgentToolsOptions,
  DispatchResult,
  ServerConfig,
  ToolDef,
} from "./agent-tools";
export type { Approver, CustomTool, StandardSchema } from "./callbacks";
export type * from "./drafts";
export type { Options, SessionOptions } from "./options";
export type { WarnSink } from "./warnings";
export type * from "./values";
