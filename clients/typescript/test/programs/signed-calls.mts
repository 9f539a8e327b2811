// Signs calls with awkward paths, queries and bodies.

import { Client } from "sandtimer";

const credentials = async () => ({ accessKeyId: "AKIDEXAMPLE", secretAccessKey: "secret", sessionToken: "a/b+c=" });
const client = new Client({ sign: true, region: "eu-west-1", credentials });

await client.produce("a.b_c-d", { é: "日本 😀" });
await client.setTimer("t", "user@host:42", Uint8Array.of(255));
await client.deleteTimer("t", "a..b:@");
for (const prefix of ["a b+c/é&=~*!'()%2F?#😀", ""]) {
  for await (const timer of client.listTimers("t", { prefix })) console.log(timer);
}
