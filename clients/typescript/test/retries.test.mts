import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { test } from "node:test";
import { Client, type ProduceOptions } from "sandtimer";
import {
  type Answer,
  direct,
  LoopbackProxy,
  listed,
  lose,
  newTopic,
  problem,
  skipPauses,
  take,
  topicWith,
} from "./support.mjs";

const LOST_ANSWERS: Answer[] = [
  "hang up",
  "cut short",
  { status: 504, body: '{"message":"Endpoint request timed out"}' },
  { status: 502, body: "<html>" },
  problem(503, "unavailable"),
  problem(429, "unavailable"),
];
const MAY_HAVE_TAKEN_EFFECT = { name: "Unavailable", message: /may have taken effect, so it was not sent again/ };

test("a produce that could be stored twice is not sent again after a lost answer", async (t) => {
  const [proxy, topic] = [await LoopbackProxy.start(t), await newTopic()];
  const client = proxy.client();
  for (const [number, answer] of LOST_ANSWERS.entries()) {
    proxy.next("/messages", lose(answer), lose(answer));
    await assert.rejects(client.produce(topic, "alone", { dedupe_key: null }), MAY_HAVE_TAKEN_EFFECT);
    const mixed = [{ value: "safe", dedupe_key: `k${number}` }, { value: "unsafe" }];
    await assert.rejects(client.produceMany(topic, mixed), MAY_HAVE_TAKEN_EFFECT);
  }
  assert.equal(proxy.requests.length, 2 * LOST_ANSWERS.length);
  assert.equal((await listed(`${topic}/messages`)).length, 3 * LOST_ANSWERS.length);
});

test("nor is one that timed out", async (t) => {
  const proxy = await LoopbackProxy.start(t);
  const client = proxy.client({ timeoutSeconds: 0.2 });
  proxy.otherwise = () => new Promise(() => {});
  await assert.rejects(client.produce("t", 1), { message: /\(timed out\); the call may have taken effect/ });
});

test("a safe produce is sent again unchanged, and stored once", async (t) => {
  skipPauses(t);
  const { id } = await direct.produce(await newTopic(), 0, { delay: "1h" });
  for (const options of [{ idempotent: true }, { dedupe_key: "k" }, { id }] satisfies ProduceOptions[]) {
    const [proxy, topic] = [await LoopbackProxy.start(t), await newTopic()];
    proxy.next("/messages", ...LOST_ANSWERS.map(lose));
    const produced = await proxy.client({ maxAttempts: 7 }).produce(topic, 1, options);
    assert.deepEqual(
      (await listed(`${topic}/messages`)).map(({ id }) => id),
      [produced.id],
    );
    assert.deepEqual(proxy.bodiesSentTo("/messages"), Array(7).fill(proxy.bodiesSentTo("/messages")[0]));
  }
});

test("idempotent gives each message a key of its own, and keeps one that it has", async () => {
  const [topic, message] = [await newTopic(), { value: 1 }];
  await direct.produce(topic, 1, { dedupe_key: "k" });
  const produced = await direct.produceMany(topic, [message, message, { value: 1, dedupe_key: "k" }], {
    idempotent: true,
  });
  assert.deepEqual([produced.map(({ duplicate }) => duplicate), message], [[false, false, true], { value: 1 }]);
});

test("other calls are sent again after a lost answer", async (t) => {
  skipPauses(t);
  const [proxy, topic] = [await LoopbackProxy.start(t), await topicWith(1)];
  const [message] = await take(topic, 1);
  for (const part of ["/ack", "/timers/"]) proxy.next(part, lose("hang up"));
  assert.equal(await proxy.client().ack(message), "gone");
  const { id } = await proxy.client().setTimer(topic, "once", 2, { delay: "1h" });
  assert.deepEqual(
    (await listed(`${topic}/messages`)).map(({ id }) => id),
    [message.id, id],
  );
});

test("what the gateway throttled is sent again, after the pause that it asks for, up to 20 s", async (t) => {
  const [proxy, topic] = [await LoopbackProxy.start(t), await newTopic()];
  const throttle = (seconds: string) => () => ({ status: 429, body: "{}", headers: { "Retry-After": seconds } });
  proxy.next("/messages", throttle("7"), throttle("3600"));
  const pausesMs = skipPauses(t);
  await proxy.client().produce(topic, 1);
  assert.deepEqual(
    pausesMs.map((ms) => Math.floor(ms / 1000)),
    [7, 20],
  );
});

test("retries end", async (t) => {
  const [proxy, pausesMs] = [await LoopbackProxy.start(t), skipPauses(t)];
  t.mock.method(Math, "random", () => 1);
  proxy.otherwise = () => problem(503, "unavailable");
  await assert.rejects(proxy.client().getGroup("t", "g"), { name: "Unavailable", message: "it is unavailable" });
  assert.deepEqual([proxy.requests.length, pausesMs], [6, [100, 200, 400, 800, 1600]]);
});

test("even an unsafe produce is tried again while no connection can be made", async (t) => {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = new Client({ url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
  await once(server.close(), "close");
  const pausesMs = skipPauses(t);
  await assert.rejects(client.produce("t", 1), /Unavailable: cannot reach .*ECONNREFUSED.*`sandtimer dev`/);
  assert.equal(pausesMs.length, 5);
});

test("answers that a retry cannot cure are thrown at once", async (t) => {
  const proxy = await LoopbackProxy.start(t);
  const answers: [Answer, RegExp][] = [
    [problem(409, "topic_exists"), /^Conflict: it is topic_exists/],
    [problem(403, "insufficient_scope"), /^Unauthorized: it is insufficient_scope/],
    [{ status: 401, body: '{"message":"Unauthorized"}' }, /^Unauthorized: .*401 Unauthorized: give a token/],
    [{ status: 413, body: "" }, /^TooLarge/],
    [{ status: 404, body: '{"message":"Not Found"}' }, /^InvalidInput: .*URL of a Sandtimer API/],
    [{ status: 200, body: "<html>" }, /^InvalidInput: .*URL of a Sandtimer API/],
    [{ status: 200, body: '{"ok":true}' }, /^InvalidInput: .*URL of a Sandtimer API/],
    [{ status: 302, body: "", headers: { Location: "/elsewhere" } }, /^InvalidInput: .*302/],
  ];
  for (const [answer, says] of answers) {
    proxy.otherwise = () => answer;
    await assert.rejects(proxy.client().setTimer("t", "n", 1), says);
  }
  assert.equal(proxy.requests.length, answers.length);
  const notTls = proxy.client({ url: proxy.url.replace("http", "https"), sign: false });
  await assert.rejects(notTls.produce("t", 1), /^InvalidInput: no secure connection/);
});

test("a connection is used again, unless the process has been frozen for long", async (t) => {
  const ports = new Set<number | undefined>();
  const server = createServer((socket) =>
    socket.on("data", () => {
      ports.add(socket.remotePort);
      socket.write('HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"lag":0}');
    }),
  );
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  server.on("connection", (socket) => t.after(() => socket.destroy()));
  const client = new Client({ url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
  t.mock.timers.enable({ apis: ["Date"], now: Date.now() });
  await client.getGroup("t", "g");
  await client.getGroup("t", "g");
  assert.equal(ports.size, 1);
  t.mock.timers.tick(60_000);
  await client.getGroup("t", "g");
  assert.equal(ports.size, 2);
});
