import { text } from "node:stream/consumers";
import { type SendOptions, sendRequest } from "../support/http.js";

/** One request to a program on loopback, on a connection of its own. */
export async function call(url: string, options: SendOptions = {}): Promise<{ status: number; body: string }> {
  const response = await sendRequest(new URL(url), { agent: false, signal: AbortSignal.timeout(15_000), ...options });
  return { status: response.statusCode ?? 0, body: await text(response) };
}

export async function answersOk(url: string, options?: SendOptions): Promise<boolean> {
  return (await call(url, options)).status === 200;
}
