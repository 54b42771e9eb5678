import { messageOf, PinfoldError } from "./errors";
import type { Options } from "./options";
import { camelCased, connect, Sandbox } from "./sandbox";
import type {
  CallOptions,
  Content,
  Grant,
  Job,
  JsonObject,
  Mode,
  Result,
  ToolInfo,
} from "./values";

/** Coding tools that can touch only what their policy allows, and the sandbox they run in. Calls may overlap. */
export class Toolbox extends Sandbox {
  /** Checks the options. A wrong one rejects with a `TypeError` that names it. */
  static override async open(options: Options = {}): Promise<Toolbox> {
    return new Toolbox(...(await connect(options, (event) => options.onEvent?.(event))));
  }

  /** Calls a tool, with arguments as an object or as JSON text. It never rejects. */
  async call(
    name: string,
    args: JsonObject | string = {},
    options: CallOptions = {},
  ): Promise<Result> {
    const { signal, onOutput } = options;
    if (signal?.aborted) return failure("aborted", "The call was cancelled.");
    try {
      const request = { method: "call", name, arguments: args, stream: onOutput !== undefined };
      type Answer = { is_error: boolean; content: Content[]; grants: Grant[] };
      const { is_error, content, grants } = await this.bridge.request<Answer>(
        request,
        signal,
        onOutput,
      );
      const text = content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
      return { isError: is_error, text, content, suggestedGrants: grants };
    } catch (thrown) {
      return failure(
        thrown instanceof PinfoldError ? "internal" : "invalid_input",
        messageOf(thrown),
      );
    }
  }

  /** The tools to advertise in the current mode. */
  tools(): Promise<ToolInfo[]> {
    return this.bridge.request({ method: "tools" });
  }

  /** The tools for OpenAI's Chat Completions, or for its Responses API. */
  async openaiTools(api: "chat" | "responses" = "chat"): Promise<JsonObject[]> {
    return (await this.tools()).map(({ name, description, inputSchema: parameters }) =>
      api === "chat"
        ? { type: "function", function: { name, description, parameters } }
        : // Left strict, the Responses API would make every argument required.
          { type: "function", name, description, parameters, strict: false },
    );
  }

  /** The tools for Anthropic's Messages API. */
  async anthropicTools(): Promise<JsonObject[]> {
    return (await this.tools()).map(({ inputSchema, ...rest }) => ({
      ...rest,
      input_schema: inputSchema,
    }));
  }

  mode(): Promise<Mode> {
    return this.bridge.request({ method: "mode" });
  }

  /** The next call obeys the new mode. */
  async setMode(mode: Mode): Promise<void> {
    await this.bridge.request({ method: "mode", mode: String(mode) });
  }

  async jobs(): Promise<Job[]> {
    return (await this.bridge.request<JsonObject[]>({ method: "jobs" })).map(camelCased<Job>);
  }
}

export function failure(error: string, message: string): Result {
  const text = JSON.stringify({ error, message });
  return { isError: true, text, content: [{ type: "text", text }], suggestedGrants: [] };
}
