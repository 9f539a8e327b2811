// Ways to wait that leave no timer or listener behind.

/** Resolves when `work` ends, after `seconds`, or once `signal` aborts, whichever is first. */
export function waitAtMost(work: Promise<unknown> | undefined, seconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = Number.isFinite(seconds) ? setTimeout(wake, seconds * 1000) : undefined;
    work?.then(wake, wake);
    if (signal?.aborted) wake();
    else signal?.addEventListener("abort", wake);
  });
}

export function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  return waitAtMost(undefined, seconds, signal);
}

/** Work that is under way. None of it may reject. */
export class Pending {
  readonly #promises = new Set<Promise<void>>();
  readonly #onEnd: (() => void)[] = [];

  get size(): number {
    return this.#promises.size;
  }

  add(work: Promise<void>): void {
    const tracked = work.then(() => {
      this.#promises.delete(tracked);
      for (const wake of this.#onEnd.splice(0)) wake();
    });
    this.#promises.add(tracked);
  }

  /** Resolves when the next piece of work ends. */
  oneEnded(): Promise<void> {
    return new Promise((resolve) => this.#onEnd.push(resolve));
  }

  /** Resolves when all that is under way now has ended. */
  async ended(): Promise<void> {
    await Promise.all(this.#promises);
  }
}
