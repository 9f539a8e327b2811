// Which credentials a call carries. tests/typescript checks the signatures themselves against botocore.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { type TestContext, test } from "node:test";
import type { ClientOptions } from "sandtimer";
import { LoopbackProxy } from "./support.mjs";

async function gateway(t: TestContext): Promise<LoopbackProxy> {
  const proxy = await LoopbackProxy.start(t);
  proxy.otherwise = () => ({ status: 200, body: '{"lag":0}' });
  return proxy;
}

function setEnvironment(t: TestContext, variables: Record<string, string>): void {
  const before = process.env;
  process.env = { ...before, ...variables };
  t.after(() => {
    process.env = before;
  });
}

const authorizations = (proxy: LoopbackProxy) => proxy.requests.map(({ headers }) => headers.authorization);

test("a token is fetched for each call, and the local server gets none", async (t) => {
  const [proxy, tokens] = [await gateway(t), ["one", "Bearer two\n"]];
  const client = proxy.client({ token: async () => tokens.shift() ?? "" });
  for (const caller of [client, client, proxy.client()]) await caller.getGroup("t", "g");
  assert.deepEqual(authorizations(proxy), ["Bearer one", "Bearer two", undefined]);
});

test("SANDTIMER_TOKEN is used, unless signing is asked for", async (t) => {
  const proxy = await gateway(t);
  setEnvironment(t, { SANDTIMER_TOKEN: "jwt" });
  for (const client of [proxy.client(), proxy.client({ sign: true })]) await client.getGroup("t", "g");
  assert.match(authorizations(proxy).join(), /^Bearer jwt,AWS4-HMAC-SHA256 Credential=testing\//);
});

test("a loopback URL is signed for once it has answered 403", async (t) => {
  const proxy = await gateway(t);
  proxy.next("/", () => ({ status: 403, body: '{"message":"Forbidden"}' }));
  const client = proxy.client();
  await client.getGroup("t", "g");
  await client.getGroup("t", "g");
  assert.deepEqual(authorizations(proxy).map(Boolean), [false, true, true]);
  proxy.otherwise = () => ({ status: 403, body: "" });
  await assert.rejects(proxy.client().getGroup("t", "g"), /Unauthorized: .*credentials are current/);
});

test("the region in the URL wins", async () => {
  // Only the signer can be given such a URL without calling it.
  const { Signer } = createRequire(import.meta.url)("./node_modules/sandtimer/dist/cjs/signing.js");
  const signer = new Signer(new URL("https://abc.execute-api.ap-south-1.amazonaws.com"), "us-east-1");
  const headers = await signer.sign({ method: "GET", path: "/topics", query: {}, headers: {} });
  assert.match(headers.authorization, /\/ap-south-1\/execute-api\//);
});

test("missing or broken credentials are named, and nothing is sent", async (t) => {
  const proxy = await gateway(t);
  setEnvironment(t, { AWS_ACCESS_KEY_ID: "", AWS_SECRET_ACCESS_KEY: "", AWS_REGION: "", AWS_DEFAULT_REGION: "" });
  const signed = { sign: true, region: "eu-west-1" };
  const refusals: [ClientOptions, RegExp][] = [
    [{ sign: true }, /^InvalidInput: the URL names no AWS region/],
    [signed, /^Unauthorized: cannot get AWS credentials/],
    [{ ...signed, credentials: { accessKeyId: "id", secretAccessKey: "" } }, /^Unauthorized: .*secretAccessKey/],
    [{ token: "two words" }, /^InvalidInput: the token/],
    [{ token: () => Promise.reject(new Error("expired")) }, /^Unauthorized: cannot get a token .*expired/],
  ];
  for (const [options, says] of refusals) await assert.rejects(proxy.client(options).getGroup("t", "g"), says);
  assert.deepEqual(proxy.requests, []);
});
