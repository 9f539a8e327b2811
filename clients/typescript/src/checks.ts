// Checks of the arguments that the server never sees, for callers whom no compiler has checked.

import { inspect } from "node:util";
import { InvalidInput } from "./errors.js";

/** A timer of over 2 ** 31 ms, about 24.8 days, would fire at once. */
export const LONGEST_TIMER_SECONDS = 24 * 86_400;

export function checkRange(name: string, value: number, low: number, high: number, { whole = false } = {}): number {
  if (typeof value === "number" && value >= low && value <= high && (!whole || Number.isInteger(value))) return value;
  throw new InvalidInput(`${name} is ${inspect(value)}: give a ${whole ? "whole " : ""}number from ${low} to ${high}`);
}

/** Spreading a number gives no fields, so `produce(topic, value, 60)` would otherwise deliver at once. */
export function checkObject<Given>(name: string, given: Given): Given {
  if (Object.prototype.toString.call(given) === "[object Object]") return given;
  throw new InvalidInput(`${name} is ${inspect(given, { depth: 0, maxStringLength: 60 })}: give an object of fields`);
}

export function checkOptions<Options extends object>(given: Options, known: (keyof Options & string)[]): Options {
  const unknown = Object.keys(checkObject("options", given)).find((name) => !(known as string[]).includes(name));
  if (unknown === undefined) return given;
  throw new InvalidInput(`${unknown} is not an option here: remove it, or use ${known.join(", ")}`);
}
