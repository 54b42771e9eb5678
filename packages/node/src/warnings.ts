export type WarnSink = (message: string) => void;

let sink: WarnSink | null = null;

/** Hands this package's warnings to a function, each as a line. `null` gives them back to Node. */
export function setWarnSink(receiver: WarnSink | null): void {
  sink = receiver;
}

export function warn(message: string): void {
  try {
    if (sink) return sink(`${message}\n`);
  } catch {
    // Node takes what the sink could not.
  }
  process.emitWarning(message);
}
