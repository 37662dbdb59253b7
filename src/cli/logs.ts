import { once } from "node:events";
import { messageOf } from "../support/errors.js";
import { interrupted } from "./connection.js";
import { note, printable } from "./terminal.js";

/** As the job wrote it, colours and all, like `kubectl logs`. */
export async function writeLog(text: string): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, "drain");
}

/** A log that cannot be read says nothing about how the work went. */
export async function despiteLog(read: () => Promise<void>): Promise<void> {
  await read().catch((error: unknown) => {
    interrupted().throwIfAborted();
    note(`warning: the rest of the log cannot be read: ${printable(messageOf(error))}`);
  });
}
