import { request as plainRequest } from "node:http";
import { type RequestOptions, request as secureRequest } from "node:https";
import { text } from "node:stream/consumers";

/** One request to a program on loopback, on a connection of its own. */
export function call(
  url: string,
  { body, ...options }: RequestOptions & { body?: string } = {},
): Promise<{ status: number; body: string }> {
  const request = url.startsWith("https:") ? secureRequest : plainRequest;
  return new Promise((resolve, reject) => {
    request(url, { agent: false, signal: AbortSignal.timeout(15_000), ...options }, (response) => {
      text(response).then((content) => resolve({ status: response.statusCode ?? 0, body: content }), reject);
    })
      .on("error", reject)
      .end(body);
  });
}

export async function answersOk(url: string, options?: RequestOptions): Promise<boolean> {
  return (await call(url, options)).status === 200;
}
