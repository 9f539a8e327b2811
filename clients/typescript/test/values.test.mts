import assert from "node:assert/strict";
import { test } from "node:test";
import { direct, newTopic, take, topicWith } from "./support.mjs";

test("values come back as they were sent", async () => {
  const values = [
    null,
    "",
    "zoë 日本 😀 \u0000 \u2028 half: \ud83d",
    "日本😀".repeat(20_000), // Long enough for a character to fall across two chunks.
    [9007199254740993n, -(10n ** 40n), Number.MAX_SAFE_INTEGER, 2 ** 60, 6.02e23, 0.1 + 0.2, 1e-7],
    { "12345678901234567890": 'in quotes \\" 12345678901234567890 \\', after: 12345678901234567890n },
    JSON.parse('{"__proto__": {"admin": true}, "value_base64": "AA=="}'),
    Uint8Array.from({ length: 256 }, (_, byte) => byte),
    new Uint8Array(),
  ];
  const taken = await take(await topicWith(...values), values.length);
  assert.deepEqual(
    taken.map(({ value }) => value),
    values,
  );
});

test("a view of bytes sends only its own part, and a Date or an unset field goes as JSON has it", async () => {
  const topic = await topicWith(Buffer.from("abcdef").subarray(2, 4), { at: new Date(0), unset: undefined }, 5n);
  assert.deepEqual(
    (await take(topic, 3)).map(({ value }) => value),
    [Uint8Array.of(99, 100), { at: "1970-01-01T00:00:00.000Z" }, 5],
  );
});

test("a large integer is a JSON number to other programs, both ways", async () => {
  const topic = await newTopic();
  const url = `${direct.url}/topics/${topic}/messages`;
  await direct.produce(topic, 2n ** 64n + 1n);
  assert.match(await (await fetch(url)).text(), /"value":18446744073709551617,/);
  await fetch(url, { method: "POST", body: '{"messages":[{"value":[-9007199254740993,0.10000000000000000001]}]}' });
  assert.deepEqual((await take(topic, 2))[1].value, [-9007199254740993n, 0.1]);
});

test("what JSON would lose is refused", async () => {
  const loop: unknown[] = [];
  loop.push(loop);
  const refusals: [unknown, RegExp][] = [
    [{ price: Number.POSITIVE_INFINITY }, /price is Infinity/],
    [[1, undefined], /item 1 of a list is undefined/],
    [{ seen: new Set([1]) }, /seen is of type Set/],
    [new Map([[1, 2]]), /value is of type Map/],
    [Promise.resolve(1), /Promise/],
    [new Error("x"), /Error/],
    [() => 1, /Function/],
    [new ArrayBuffer(1), /ArrayBuffer/],
    [new Float32Array(1), /Uint8Array/],
    [{ file: Buffer.from("x") }, /file is binary/],
    [loop, /circular/],
  ];
  for (const [value, message] of refusals) {
    await assert.rejects(direct.produce("t", value), { name: "InvalidInput", message });
  }
});
