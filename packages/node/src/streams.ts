// The connections that carry a program's or a file's bytes. The bridge's `streams` has the protocol.

import { connect, type Socket } from "node:net";

import { type Bridge, refusal, type Refusal } from "./bridge";
import type { Bytes, JsonObject } from "./values";

export interface Endpoint {
  address: string;
  token: string;
}

export type Input = Iterable<Uint8Array | string> | AsyncIterable<Uint8Array | string>;

export enum Kind {
  Json,
  Data,
  Stderr,
}

const HEADER_BYTES = 5;
const MOST_FRAME_BYTES = 1 << 20;

/** One operation. Closing it kills its program, and so does `signal`. */
export class Stream {
  readonly socket: Socket;
  readonly #bridge: Bridge;
  readonly #token: Buffer;
  readonly #signal?: AbortSignal;
  #path?: string;
  #wake = (): void => {};
  readonly #onChange = (): void => this.#wake();
  readonly #onAbort = (): void => this.close();

  constructor(bridge: Bridge, { address, token }: Endpoint, signal?: AbortSignal) {
    signal?.throwIfAborted();
    bridge.refuseIfClosed();
    this.#bridge = bridge;
    this.#token = Buffer.from(token);
    this.#signal = signal;
    // An error ends in `close`, which whoever waits then reports.
    this.socket = connect(address).on("error", () => {});
    for (const event of ["readable", "close"]) this.socket.on(event, this.#onChange);
    signal?.addEventListener("abort", this.#onAbort);
  }

  async send(request: JsonObject, input: Input = []): Promise<void> {
    this.#path = request.path as string | undefined;
    const text = Buffer.from(JSON.stringify(request));
    let pending = [this.#token, header(Kind.Json, text.length), text];
    for await (const piece of input) {
      const bytes = typeof piece === "string" ? Buffer.from(piece) : piece;
      if (!(bytes instanceof Uint8Array)) throw new TypeError("content must be bytes or text");
      for (let start = 0; start < bytes.length; start += MOST_FRAME_BYTES) {
        const data = bytes.subarray(start, start + MOST_FRAME_BYTES);
        this.socket.write(Buffer.concat([...pending, header(Kind.Data, data.length)]));
        pending = [];
        await new Promise((written) => this.socket.write(data, written));
        if (this.socket.destroyed) throw this.#broken();
      }
    }
    this.socket.write(Buffer.concat([...pending, header(Kind.Data, 0)]));
  }

  async receive(): Promise<[Kind, Buffer]> {
    const start = await this.#exactly(HEADER_BYTES);
    return [start.readUInt8(), await this.#exactly(start.readUInt32BE(1))];
  }

  async result<T>(sink?: (kind: Kind, data: Buffer) => unknown): Promise<T> {
    for (;;) {
      const [kind, data] = await this.receive();
      if (kind === Kind.Json) return this.resultOf(data);
      await sink?.(kind, data);
    }
  }

  resultOf<T>(frame: Buffer): T {
    // Closing kills the program, which is no result of its own.
    this.#bridge.refuseIfClosed();
    const { result, error } = JSON.parse(frame.toString()) as { result: T; error?: Refusal };
    if (error) throw refusal(error, this.#path);
    return result;
  }

  /** The socket, for bytes with no frames. */
  detach(): Socket {
    this.#signal?.removeEventListener("abort", this.#onAbort);
    return this.socket.off("readable", this.#onChange);
  }

  close(): void {
    this.detach().destroy();
  }

  async #exactly(count: number): Promise<Buffer> {
    while (count > 0) {
      this.#signal?.throwIfAborted();
      const data = this.socket.read(count) as Buffer | null;
      if (data?.length === count) return data;
      if (data || this.socket.destroyed) throw this.#broken();
      await new Promise<void>((wake) => (this.#wake = wake));
    }
    return Buffer.alloc(0);
  }

  #broken(): unknown {
    return this.#signal?.aborted ? this.#signal.reason : this.#bridge.broken();
  }
}

export function pieces(content: Bytes | Input): Input {
  return typeof content === "string" || content instanceof Uint8Array ? [content] : content;
}

function header(kind: Kind, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(HEADER_BYTES);
  bytes.writeUInt8(kind);
  bytes.writeUInt32BE(length, 1);
  return bytes;
}
