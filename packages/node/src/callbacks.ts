import { messageOf, ToolError } from "./errors";
import type { Answer, Approval, JsonObject } from "./values";

/** `signal` fires when the question is withdrawn. An exception means no. */
export type Approver = (approval: Approval, context: Context) => Answer | Promise<Answer>;

interface Context {
  signal: AbortSignal;
}

type Checked<T> =
  | { value: T; issues?: undefined }
  | { issues: readonly { message: string; path?: readonly unknown[] | undefined }[] };

/** A schema that both validates and gives JSON Schema, as those of Zod and ArkType do. */
export interface StandardSchema<T> {
  readonly "~standard": {
    validate(value: unknown): Checked<T> | Promise<Checked<T>>;
    readonly jsonSchema: { input(options: { target: "draft-07" }): JsonObject };
  };
}

/** An application's own tool. It runs in this process, outside the sandbox. */
export interface CustomTool<T = JsonObject> {
  name: string;
  description: string;
  /** With plain JSON Schema only the keys are checked, and `run` checks their values. */
  inputSchema: StandardSchema<unknown> | JsonObject;
  /** Declares that it changes nothing, so that it never asks and is there in Plan mode. */
  readOnly?: boolean;
  /** A string is the result's text; anything else is sent as JSON. */
  run(args: T, context: Context): unknown;
}

/** Gives `run` the argument type of its schema. */
export function defineTool<T>(
  tool: CustomTool<T> & { inputSchema: StandardSchema<T> },
): CustomTool<T> {
  return tool;
}

/** What the bridge asks of the application. */
export interface Question {
  approval?: Approval;
  tool?: string;
  arguments?: JsonObject;
}

export function describeTool(tool: CustomTool<never>): JsonObject {
  const { name, description, inputSchema, readOnly, run } = tool ?? {};
  if (
    typeof name !== "string" ||
    typeof description !== "string" ||
    typeof run !== "function" ||
    !inputSchema
  ) {
    throw new TypeError("each of customTools needs a name, a description, an inputSchema and run");
  }
  const schema =
    standard(tool)?.jsonSchema.input({ target: "draft-07" }) ?? (inputSchema as JsonObject);
  const closed = "properties" in schema ? { additionalProperties: false } : {};
  const input_schema = { ...closed, ...schema, $schema: undefined };
  return { name, description, input_schema, read_only: readOnly === true };
}

function standard(tool: CustomTool<never>): StandardSchema<unknown>["~standard"] | undefined {
  return (tool.inputSchema as Partial<StandardSchema<unknown>>)["~standard"];
}

/** The reply to a question. It never rejects. */
export async function reply(
  question: Question,
  { approver, customTools }: { approver?: Approver; customTools?: readonly CustomTool<never>[] },
  signal: AbortSignal,
): Promise<JsonObject> {
  try {
    if (question.approval) return verdict(await approver?.(question.approval, { signal }));
    const tool = customTools?.find(({ name }) => name === question.tool);
    const result = await tool?.run((await check(tool, question.arguments)) as never, { signal });
    return {
      text: wellFormed(typeof result === "string" ? result : (JSON.stringify(result) ?? "")),
    };
  } catch (thrown) {
    if (question.approval) return verdict(false);
    const error = thrown instanceof ToolError ? thrown.code : "internal";
    return { error, message: wellFormed(messageOf(thrown)) };
  }
}

async function check(tool: CustomTool<never>, args: unknown): Promise<unknown> {
  const checked = (await standard(tool)?.validate(args)) ?? { value: args };
  if (!checked.issues) return checked.value;
  const causes = checked.issues.map(({ message, path = [] }) => `${path.join(".")}: ${message}`);
  throw new ToolError("invalid_input", causes.join("; "));
}

function verdict(answer: Answer | undefined): JsonObject {
  if (answer === true || answer === "once") return { answer: "once" };
  if (answer === "always") return { answer };
  const message = typeof answer === "object" ? wellFormed(String(answer?.no ?? "")) : undefined;
  return { answer: "no", message };
}

/** Half of a surrogate pair is not JSON to the bridge, which would then never get the reply. */
export function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\uFFFD");
}
