// JSON in which a whole number keeps every digit, and which refuses what JSON.stringify would silently lose.
//
// Before Node.js 22, JSON.parse and JSON.stringify give no access to a number's text. So a large number passes through
// them as a string that begins with a random mark.

import { randomUUID } from "node:crypto";
import { InvalidInput } from "./errors.js";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const JSON_KINDS = new Set(["Null", "Boolean", "Number", "BigInt", "String", "Array", "Object"]);

/** A whole number beyond `Number.MAX_SAFE_INTEGER` becomes a `bigint`. */
export function parseJson(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  const mark = randomUUID();
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${mark}${token}"` : token,
  );
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );
}

export function toJson(data: unknown): string {
  const mark = randomUUID();
  let marked = false;

  function replace(this: Record<string, unknown>, name: string, converted: unknown): unknown {
    const given = this[name]; // As it was before its `toJSON`.
    const loss = whatWouldBeLost(given, converted, Array.isArray(this));
    if (loss) throw new TypeError(`${Array.isArray(this) ? `item ${name} of a list` : name} is ${loss}`);
    const digits = largeNumberText(given);
    marked ||= digits !== undefined;
    return digits === undefined ? converted : mark + digits;
  }

  try {
    const text = JSON.stringify(data, replace);
    return marked ? text.replace(new RegExp(`"${mark}([^"]+)"`, "g"), "$1") : text;
  } catch (cause) {
    throw new InvalidInput(`cannot send this as JSON (${(cause as Error).message}): convert it first`, { cause });
  }
}

function largeNumberText(value: unknown): string | undefined {
  if (typeof value === "bigint") return String(value);
  // JSON.stringify writes 2 ** 60 as 1152921504606847000, which a reader would take for that other integer.
  if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) return value.toExponential();
  return undefined;
}

/** JSON.stringify writes these as null or as {}, or drops them. A `delay` of null would deliver at once. */
function whatWouldBeLost(given: unknown, converted: unknown, inList: boolean): string | undefined {
  if (converted === undefined) return inList ? "undefined" : undefined;
  if (typeof given === "number" && !Number.isFinite(given)) return String(given);
  if (kindOf(given) === "Date" && converted === null) return "an invalid Date";
  if (ArrayBuffer.isView(given)) return "binary, and only a whole value may be bytes, as a Uint8Array";
  return JSON_KINDS.has(kindOf(converted)) ? undefined : `of type ${kindOf(converted)}`;
}

function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}
