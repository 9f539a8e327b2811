import type { Produced } from "./types.js";

interface Details {
  status?: number;
  code?: string;
  cause?: unknown;
}

/** Something went wrong. The message says what, and what to do next. */
export class SandtimerError extends Error {
  protected static readonly defaults = { status: 500, code: "internal_error" };
  // Each class spells out its name, which a minifier would otherwise change.
  override name = "SandtimerError";
  /** The HTTP status that carried the error, or that would have. */
  readonly status: number;
  /** A stable name for programs to match, such as `topic_not_found`. */
  readonly code: string;

  constructor(message: string, { status, code, cause }: Details = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.status = status ?? new.target.defaults.status;
    this.code = code ?? new.target.defaults.code;
  }
}

/** The input is wrong. Nothing was changed. */
export class InvalidInput extends SandtimerError {
  protected static override readonly defaults = { status: 400, code: "invalid_input" };
  override name = "InvalidInput";
}

/** The credentials are missing or do not allow this call, or a webhook's signature is wrong. */
export class Unauthorized extends SandtimerError {
  protected static override readonly defaults = { status: 403, code: "unauthorized" };
  override name = "Unauthorized";
}

/** The topic, group, message or timer does not exist. */
export class NotFound extends SandtimerError {
  protected static override readonly defaults = { status: 404, code: "not_found" };
  override name = "NotFound";
}

/** The call does not fit what is stored: other settings, or another kind of topic. */
export class Conflict extends SandtimerError {
  protected static override readonly defaults = { status: 409, code: "conflict" };
  override name = "Conflict";
}

/** A message or request is over its size limit. Nothing was changed. */
export class TooLarge extends SandtimerError {
  protected static override readonly defaults = { status: 413, code: "too_large" };
  override name = "TooLarge";
}

/** The outcome is unknown: the call may or may not have taken effect. */
export class Unavailable extends SandtimerError {
  protected static override readonly defaults = { status: 503, code: "unavailable" };
  override name = "Unavailable";
}

/** A later request of a split batch failed. `produced` holds the results so far, and `cause` the failure. */
export class PartlyProduced extends SandtimerError {
  protected static override readonly defaults = { status: 500, code: "partly_produced" };
  override name = "PartlyProduced";

  constructor(
    readonly produced: Produced[],
    cause: unknown,
  ) {
    super(`the first ${produced.length} messages were produced, and the next request failed: ${cause}`, { cause });
  }
}
