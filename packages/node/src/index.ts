// One CommonJS build serves `require` and `import`, so that each class exists once.

export { PinfoldError, StartupError, ToolError } from "./errors";
export { binaryPath } from "./binary";
export { defineTool } from "./callbacks";
export { Session } from "./session";
export { Toolbox } from "./toolbox";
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
export type { Options, SessionOptions } from "./options";
export type * from "./values";
