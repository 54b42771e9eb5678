import { type ChildProcessByStdio, spawn, spawnSync } from "node:child_process";
import type { Socket } from "node:net";
import { getSystemErrorName } from "node:util";

import { binaryPath } from "./binary";
import type { Question } from "./callbacks";
import { messageOf, PinfoldError } from "./errors";
import { inCallersTerms } from "./options";
import type { Event, JsonObject } from "./values";
import { warn } from "./warnings";

interface Message extends Question {
  id?: number;
  result?: unknown;
  error?: Refusal;
  output?: string;
  event?: Event;
  ask?: number;
  withdrawn?: number;
}

export interface Refusal {
  kind: string;
  message: string;
  errno?: number;
}

interface Pending {
  resolve(result: unknown): void;
  reject(error: Error): void;
  onOutput?: (text: string) => void;
}

export interface Handlers {
  event(event: Event): void;
  question(question: Question, signal: AbortSignal): Promise<JsonObject>;
}

/** One `pinfold bridge` process. It keeps Node alive only while something waits for it. */
export class Bridge {
  /** Resolves when the process has gone, with the error that later requests get. */
  readonly ended: Promise<PinfoldError>;
  readonly #child: ChildProcessByStdio<Socket, Socket, null>;
  readonly #handlers: Handlers;
  readonly #pending = new Map<number, Pending>();
  readonly #questions = new Map<number, AbortController>();
  #failure?: PinfoldError;
  #lastId = 0;
  #holds = 0;
  #isAbandoned = false;

  constructor(handlers: Handlers) {
    this.#handlers = handlers;
    // Detached, so that Ctrl-C reaches only the application. It ends when its stdin closes.
    const child = spawn(binaryPath(), ["bridge"], {
      detached: true,
      stdio: ["pipe", "pipe", "inherit"],
    });
    this.#child = child as ChildProcessByStdio<Socket, Socket, null>;
    this.ended = new Promise((resolve) => {
      child.on("error", (cause) => resolve(this.#fail(cannotStart(cause))));
      child.on("close", (code, signal) => {
        resolve(this.#fail(new PinfoldError(`the pinfold process ended (${signal ?? code})`)));
      });
    });
    // A failed write means that the process has gone, which `close` reports.
    child.stdin.on("error", () => {});
    this.#child.stdin.unref();

    let partial = "";
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = chunk.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      for (const line of lines) this.#receive(JSON.parse(line) as Message);
    });
  }

  /** Sends a request. `signal` cancels a call, which still gets its answer. */
  async request<T>(
    request: JsonObject,
    signal?: AbortSignal,
    onOutput?: Pending["onOutput"],
  ): Promise<T> {
    if (this.#failure) throw this.#failure;
    const id = ++this.#lastId;
    const cancel = (): void => this.tell({ method: "cancel", call: id });
    this.tell({ id, ...request });
    signal?.addEventListener("abort", cancel);
    try {
      const answer = new Promise((resolve, reject) =>
        this.#pending.set(id, { resolve, reject, onOutput }),
      );
      return (await this.hold(answer)) as T;
    } finally {
      signal?.removeEventListener("abort", cancel);
    }
  }

  refuseIfClosed(): void {
    if (this.#failure) throw this.#failure;
  }

  /** Why a stream broke off. */
  broken(): PinfoldError {
    return (
      this.#failure ?? new PinfoldError("the pinfold process ended, or could not take another call")
    );
  }

  tell(message: JsonObject): void {
    if (!this.#failure) this.#child.stdin.write(`${JSON.stringify(message)}\n`);
  }

  /** Keeps Node alive until `work` settles. */
  async hold<T>(work: Promise<T>): Promise<T> {
    if (this.#holds++ === 0) [this.#child, this.#child.stdout].forEach((handle) => handle.ref());
    try {
      return await work;
    } finally {
      if (--this.#holds === 0)
        [this.#child, this.#child.stdout].forEach((handle) => handle.unref());
      if (this.#isAbandoned) this.abandon();
    }
  }

  async close(): Promise<void> {
    this.#hangUp();
    await this.hold(this.ended);
  }

  /** Closes once nothing waits. For a toolbox that was collected unclosed. */
  abandon(): void {
    this.#isAbandoned = true;
    if (this.#holds === 0) this.#hangUp();
  }

  #hangUp(): void {
    this.#failure ??= new PinfoldError("the toolbox is closed");
    this.#child.stdin.end();
  }

  #fail(error: PinfoldError): PinfoldError {
    const failure = (this.#failure ??= error);
    this.#pending.forEach(({ reject }) => reject(failure));
    this.#pending.clear();
    this.#questions.forEach((question) => question.abort());
    return failure;
  }

  #receive(message: Message): void {
    const { id = 0, ask, event, output } = message;
    const pending = this.#pending.get(id);
    if (event) {
      notify(() => this.#handlers.event(event));
    } else if (output !== undefined) {
      notify(() => pending?.onOutput?.(output));
    } else if (ask !== undefined) {
      void this.#answer(ask, message);
    } else if (message.withdrawn !== undefined) {
      this.#questions.get(message.withdrawn)?.abort();
    } else {
      this.#pending.delete(id);
      if (message.error) pending?.reject(refusal(message.error));
      else pending?.resolve(message.result);
    }
  }

  async #answer(ask: number, question: Question): Promise<void> {
    const withdrawal = new AbortController();
    this.#questions.set(ask, withdrawal);
    const value = await this.#handlers.question(question, withdrawal.signal);
    this.#questions.delete(ask);
    this.tell({ method: "reply", ask, value });
  }
}

/** Puts one request to a process of its own, for the functions that cannot wait. */
export function requestOnce<T>(request: JsonObject): T {
  const input = `${JSON.stringify({ id: 1, ...request })}\n`;
  const { stdout, stderr, error } = spawnSync(binaryPath(), ["bridge"], {
    input,
    encoding: "utf8",
  });
  if (error || !stdout) throw cannotStart(error ?? stderr);
  const message = JSON.parse(stdout) as Message;
  if (message.error) throw refusal(message.error);
  return message.result as T;
}

/** A listener that throws or rejects must not take the connection, or Node, down with it. */
export function notify(listener: () => unknown): void {
  (async () => listener())().catch((thrown: unknown) => {
    warn(`a pinfold listener failed: ${messageOf(thrown)}`);
  });
}

export function refusal({ kind, message, errno }: Refusal, path?: string): Error {
  if (errno !== undefined) {
    const code = getSystemErrorName(-errno);
    const text = `${code}: ${message}${path === undefined ? "" : `, '${path}'`}`;
    return Object.assign(new Error(text), { code, errno: -errno, path });
  }
  return kind === "invalid" ? new TypeError(inCallersTerms(message)) : new PinfoldError(message);
}

function cannotStart(cause: unknown): PinfoldError {
  return new PinfoldError(
    `cannot start ${binaryPath()}: ${messageOf(cause)}. Reinstall the package`,
  );
}
