/** The toolbox is closed, or its process failed. A wrong option is a `TypeError` instead. */
export class PinfoldError extends Error {
  override name = "PinfoldError";
}

/** A program was killed for its timeout. `stdout` and `stderr` hold what it had printed. */
export class TimeoutError extends Error {
  override name = "TimeoutError";

  constructor(
    message: string,
    readonly stdout: Buffer,
    readonly stderr: Buffer,
  ) {
    super(message);
  }
}

/** A wrong option of `createAgentTools`, `resolveConfig` or `buildConfig`. */
export class StartupError extends TypeError {
  override name = "StartupError";
}

/** Throw it from a custom tool to choose the result's error code. */
export class ToolError extends Error {
  override name = "ToolError";

  constructor(
    readonly code: string,
    message: string,
    readonly fields: Record<string, unknown> = {},
  ) {
    super(message);
  }
}

/** Anything can be thrown, even a value that cannot be made a string. */
export function messageOf(thrown: unknown): string {
  try {
    return thrown instanceof Error ? thrown.message : String(thrown);
  } catch {
    return "an unknown error";
  }
}
