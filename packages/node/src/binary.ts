import { join } from "node:path";

/**
 * This package's `pinfold` program, or the one that `PINFOLD_BINARY` names.
 *
 * `PATH` is never searched: another release's binary would speak another protocol.
 */
export function binaryPath(): string {
  return process.env.PINFOLD_BINARY || join(__dirname, "..", "bin", "pinfold");
}
