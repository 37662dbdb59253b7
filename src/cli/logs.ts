import { once } from "node:events";
import { messageOf } from "../support/errors.js";
import { interrupted } from "./connection.js";
import { note, printable } from "./terminal.js";

/** As the job wrote it, colours and all, like `kubectl logs`. */
export async function writeLog(text: string): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, "drain");
}

/** A failure to read the log is reported, but does not change the work's result. */
export async function tolerateLogFailure(read: () => Promise<void>): Promise<void> {
  await read().catch((error: unknown) => {
    interrupted().throwIfAborted();
    note(`warning: the rest of the log cannot be read: ${printable(messageOf(error))}`);
  });
}
