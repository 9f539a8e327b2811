// What a failed attempt means: which error it is, and whether the call may have taken effect all the same.

import {
  Conflict,
  InvalidInput,
  NotFound,
  type SandtimerError,
  TooLarge,
  Unauthorized,
  Unavailable,
} from "./errors.js";
import type { NoAnswer, Response } from "./http.js";

const BY_STATUS: Record<number, typeof SandtimerError> = {
  401: Unauthorized,
  403: Unauthorized,
  404: NotFound,
  409: Conflict,
  413: TooLarge,
  429: Unavailable,
};
const NOT_SECURE = /CERT|UNABLE_TO_|WRONG_VERSION|EPROTO/;

export class Failure {
  constructor(
    readonly error: SandtimerError,
    readonly mayHaveTakenEffect = false,
    readonly retryAfterSeconds = 0,
  ) {}
}

export interface Endpoint {
  url: string;
  isLoopback: boolean;
  hasCredentials: boolean;
}

export function unanswered({ connected, message, reason: cause }: NoAnswer, { url, isLoopback }: Endpoint): Failure {
  if (connected) return new Failure(new Unavailable(`no answer from ${url} (${message})`, { cause }), true);
  if (NOT_SECURE.test(message)) {
    return new Failure(new InvalidInput(`no secure connection to ${url} (${message}): check the URL`, { cause }));
  }
  const advice = isLoopback ? "start it with `sandtimer dev`, or give another URL" : "check the URL";
  return new Failure(new Unavailable(`cannot reach the API at ${url} (${message}): ${advice}`, { cause }));
}

export function refused({ status, retryAfter }: Response, answer: Record<string, unknown>, to: Endpoint): Failure {
  const Kind = status >= 500 ? Unavailable : (BY_STATUS[status] ?? InvalidInput);
  const retryAfterSeconds = /^\d+$/.test(retryAfter) ? Number(retryAfter) : 0;
  const { detail, code } = answer;
  if (typeof detail === "string" && typeof code === "string") {
    return new Failure(new Kind(detail, { status, code }), Kind === Unavailable, retryAfterSeconds);
  }
  const said = typeof answer.message === "string" ? ` ${answer.message.slice(0, 200)}` : "";
  const message = `${to.url} answered ${status}${said}: ${adviceFor(Kind, to)}`;
  // A wrong URL must not pass for a missing topic or timer.
  const error = Kind === NotFound ? new InvalidInput(message, { status }) : new Kind(message, { status });
  // The gateway's own 429 turns a request away before any function sees it.
  return new Failure(error, status >= 500, retryAfterSeconds);
}

function adviceFor(Kind: typeof SandtimerError, { hasCredentials }: Endpoint): string {
  if (Kind === Unavailable) return "try again later";
  if (Kind === TooLarge) return "send smaller batches";
  if (Kind !== Unauthorized) return "check that this is the URL of a Sandtimer API";
  return hasCredentials
    ? "check that the credentials are current and allow this call"
    : "give a token or AWS credentials";
}
