import { LRUCache } from "lru-cache";

export interface ReplyLifetimes {
  /** How long a reply is reused. Default: until it is forgotten. */
  readonly ms?: number;
  /** How long a failure is. Default: not at all. */
  readonly failureMs?: number;
}

/** Spares a server the calls whose answer is recent, or on its way. */
export class ReplyCache {
  readonly #replies = new LRUCache<string, Promise<unknown>>({ max: 2000 });

  get<T>(key: string, load: () => Promise<T>, { ms, failureMs }: ReplyLifetimes): Promise<T> {
    const known = this.#replies.get(key);
    if (known) return known as Promise<T>;
    const reply = load();
    this.#replies.set(key, reply, { ttl: ms });
    reply.catch(() => {
      if (this.#replies.peek(key) !== reply) return;
      if (failureMs) this.#replies.set(key, reply, { ttl: failureMs });
      else this.forget(key);
    });
    return reply;
  }

  forget(key: string): void {
    this.#replies.delete(key);
  }
}
