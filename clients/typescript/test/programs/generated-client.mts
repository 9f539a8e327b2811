// What someone writes with no package at all: a stock client, with types generated from the server's document.

import createClient from "openapi-fetch";
import type { paths, webhooks } from "../openapi.mjs";

const api = createClient<paths>({ baseUrl: process.env.SANDTIMER_URL });
const params = { path: { topic: "generated" } };

await api.PUT("/topics/{topic}", { params });
const { data } = await api.POST("/topics/{topic}/messages", { params, body: { messages: [{ value: 1, delay: 90 }] } });
if (data) console.log(data.messages[0].id);

type Push = webhooks["message"]["post"];
export function attemptOf(
  headers: Push["parameters"]["header"],
  body: Push["requestBody"]["content"]["application/json"],
) {
  return `${headers["webhook-id"].toLowerCase()} ${body.attempt.toFixed()}`;
}
