import { readFileSync } from "node:fs";

import { type Bridge, notify } from "./bridge";
import { wellFormed } from "./callbacks";
import { PinfoldError } from "./errors";
import type { SessionOptions } from "./options";
import { camelCased, connect, type Opened } from "./sandbox";
import { Toolbox } from "./toolbox";
import type { Event, Image, JsonObject, Outcome, Status } from "./values";

/** The running turn, if any. Apart from the session, so that an unclosed one can be collected. */
interface Slot {
  turn?: Turn;
}

interface Turn {
  text: string;
  /** Messages that were sent but have not joined the conversation. They start a turn. */
  unseen: number;
  isCancelled: boolean;
  end(outcome: Outcome | PinfoldError): void;
}

type Message = { method: "send"; text: string; images: JsonObject[] };

const IMAGE_TYPES = {
  "image/png": /^89504e47/,
  "image/jpeg": /^ffd8ff/,
  "image/gif": /^47494638/,
  "image/webp": /^52494646.{8}57454250/,
};

/** A coding agent on a toolbox of its own. It starts in Create mode, so give it an approver or a mode. */
export class Session extends Toolbox {
  /** What to pass as `resume`. */
  readonly id: string;
  readonly #slot: Slot;

  private constructor(bridge: Bridge, opened: Opened, slot: Slot) {
    super(bridge, opened);
    this.id = opened.session;
    this.#slot = slot;
  }

  static override async open(options: SessionOptions = {}): Promise<Session> {
    const slot: Slot = {};
    const { instructions, history } = options;
    const agent = { instructions, history: history ?? true };
    const onEvent = (event: Event): void => {
      notify(() => options.onEvent?.(event));
      follow(slot, event);
    };
    const [bridge, opened] = await connect(options, onEvent, agent);
    void bridge.ended.then((error) => slot.turn?.end(error));
    return new Session(bridge, opened, slot);
  }

  /** Runs one turn. An empty prompt lets the model go on, as after `setMaxCost`. */
  async run(
    prompt = "",
    options: { signal?: AbortSignal; images?: readonly Image[] } = {},
  ): Promise<Outcome> {
    const request = message(prompt, options.images);
    return this.#turn(request, Number(saysSomething(request)), options.signal);
  }

  /** Adds a message to the running turn, and says whether there was one. */
  steer(text: string, options: { images?: readonly Image[] } = {}): boolean {
    const [{ turn }, request] = [this.#slot, message(text, options.images)];
    if (!turn || turn.isCancelled || !saysSomething(request)) return false;
    turn.unseen++;
    this.bridge.tell(request);
    return true;
  }

  /** Replaces the conversation by a summary. */
  compact(options: { signal?: AbortSignal } = {}): Promise<Outcome> {
    return this.#turn({ method: "compact" }, 0, options.signal);
  }

  /** Stops the running turn, which then ends as `cancelled`. */
  cancel(): void {
    if (this.#slot.turn) this.#slot.turn.isCancelled = true;
    this.bridge.tell({ method: "interrupt" });
  }

  async status(): Promise<Status> {
    return camelCased(await this.bridge.request({ method: "status" }));
  }

  /** Changes the limit on the session's cost. `null` lifts it. */
  async setMaxCost(usd: number | null): Promise<void> {
    if (usd !== null && !(Number.isFinite(usd) && usd >= 0)) {
      throw new TypeError("maxCost must be a finite number of US dollars, and not negative");
    }
    await this.bridge.request({ method: "set_max_cost", usd });
  }

  /** Sends later requests to another model, which gets the conversation so far. */
  async setModel(model: string, options: { baseUrl?: string } = {}): Promise<void> {
    await this.bridge.request({ method: "set_model", model, base_url: options.baseUrl });
  }

  async #turn(request: JsonObject, unseen: number, signal?: AbortSignal): Promise<Outcome> {
    if (this.#slot.turn) throw new PinfoldError("a turn is running; wait for it, or cancel it");
    signal?.throwIfAborted();
    const cancel = (): void => this.cancel();
    let turn: Turn | undefined;
    const ended = new Promise<Outcome | PinfoldError>(
      (end) => (turn = this.#slot.turn = { text: "", unseen, isCancelled: false, end }),
    );
    signal?.addEventListener("abort", cancel);
    try {
      const [, outcome] = await this.bridge.hold(
        Promise.all([this.bridge.request(request), ended]),
      );
      if (outcome instanceof PinfoldError) throw outcome;
      return outcome;
    } finally {
      signal?.removeEventListener("abort", cancel);
      if (this.#slot.turn === turn) this.#slot.turn = undefined;
    }
  }
}

function message(text: string, images: readonly Image[] = []): Message {
  if (typeof text !== "string") throw new TypeError("a message must be a string");
  if (!Array.isArray(images)) throw new TypeError("images must be an array");
  return { method: "send", text: wellFormed(text), images: images.map(attachment) };
}

function attachment(image: Image): JsonObject {
  const given = typeof image === "string" ? readFileSync(image) : image;
  const bytes =
    given instanceof Uint8Array ? Buffer.from(given) : Buffer.from(given.data, "base64");
  const start = bytes.toString("hex", 0, 12);
  const [media_type] = Object.entries(IMAGE_TYPES).find(([, it]) => it.test(start)) ?? [];
  if (!media_type) {
    const name = typeof image === "string" ? image : "that data";
    throw new TypeError(`${name} is no PNG, JPEG, GIF or WebP image`);
  }
  return { media_type, base64: bytes.toString("base64") };
}

function saysSomething({ text, images }: Message): boolean {
  return /\P{White_Space}/u.test(text) || images.length > 0;
}

function follow(slot: Slot, event: Event): void {
  const { turn } = slot;
  if (!turn) return;
  if (event.type === "user") turn.unseen--;
  if (event.type === "text") {
    turn.text += String(event.text);
  } else if (["user", "tool_start", "retry"].includes(event.type)) {
    turn.text = "";
  } else if (event.type === "done") {
    if (turn.unseen > 0 && !turn.isCancelled && event.reason !== "error") return;
    slot.turn = undefined;
    const {
      reason,
      costUsd,
      message = null,
    } = camelCased<Partial<Outcome> & Pick<Outcome, "reason" | "costUsd">>(event);
    turn.end({ reason, text: turn.text, costUsd, message });
  }
}
