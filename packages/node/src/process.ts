import { Readable, type Writable } from "node:stream";

import type { Stream } from "./streams";

export type Pipes = Partial<Record<"stdin" | "stdout" | "stderr", Stream>>;

/** A program from `spawn`. It waits whenever its output is left unread. */
export class Process {
  /** Present with `stdin: true`, or on a terminal. */
  readonly stdin: Writable | null;
  readonly stdout: Readable;
  /** Empty on a terminal, where all output is in `stdout`. */
  readonly stderr: Readable;
  /** Set when it has ended. A signal gives 128 plus its number. */
  exitCode: number | null = null;
  readonly #control: Stream;
  readonly #ended: Promise<number>;
  readonly #resize: (size: [number, number]) => Promise<void>;

  /** @internal */
  constructor(control: Stream, pipes: Pipes, resize: (size: [number, number]) => Promise<void>) {
    this.#control = control;
    this.#resize = resize;
    // Read, so that it closes when the program's end does.
    this.stdin = pipes.stdin?.detach().resume() ?? null;
    this.stdout = pipes.stdout?.detach() ?? Readable.from([]);
    this.stderr = pipes.stderr?.detach() ?? Readable.from([]);
    this.#ended = control
      .result<{ exit_code: number }>()
      .then(({ exit_code }) => (this.exitCode = exit_code))
      .finally(() => {
        control.close();
        this.stdin?.destroy();
      });
    this.#ended.catch(() => {});
  }

  /** Its exit code. Rejects if its signal fired, or its sandbox was closed. */
  wait(): Promise<number> {
    return this.#ended;
  }

  /** Kills it and every descendant, unless it has ended. Resolves when they are gone. */
  async kill(): Promise<void> {
    this.#control.socket.end();
    await this.#ended.catch(() => {});
  }

  /** Changes the size of its terminal. */
  resize(columns: number, rows: number): Promise<void> {
    return this.#resize([columns, rows]);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.kill();
    this.stdout.destroy();
    this.stderr.destroy();
  }
}
