// A function that uses each part of the package that has a dependency.

import { Client, type SandtimerError, verifyWebhook } from "sandtimer";

const client = new Client({ sign: true });

export async function handler(): Promise<unknown> {
  await client.createTopic("bundled");
  const { duplicate } = await client.produce("bundled", 1, { idempotent: true });
  try {
    return verifyWebhook("whsec_AAAA", "{}", {});
  } catch (error) {
    return [duplicate, (error as SandtimerError).name];
  }
}
