// Ack, nack, release and extend, for any number of deliveries from any groups.

import { checkObject } from "./checks.js";
import { InvalidInput } from "./errors.js";
import { REASON_BYTES } from "./generated/limits.js";
import type { components } from "./generated/openapi.js";
import { toJson } from "./json.js";
import type { Transport } from "./transport.js";
import type { Receipt, ReceiptStatus } from "./types.js";
import { batches, groupPath } from "./wire.js";

export type Receipts = Receipt | readonly Receipt[];
/** One status for one delivery, and a list in the same order for a list. */
export type Statuses<Given extends Receipts> = Given extends Receipt ? ReceiptStatus : ReceiptStatus[];

export async function settle<Given extends Receipts>(
  transport: Transport,
  verb: "ack" | "nack" | "release" | "extend",
  given: Given,
  options: object,
): Promise<Statuses<Given>> {
  const fields = withSendableReason(checkObject("options", options));
  const statuses: ReceiptStatus[] = [];
  for (const [path, entries] of byGroup(verb, Array.isArray(given) ? given : [given])) {
    for (const batch of batches(entries, ({ receipt }) => receipt)) {
      const body = toJson({ ...fields, receipts: batch.map(({ receipt }) => receipt) });
      const { results } = await transport.call<components["schemas"]["Results"]>({
        method: "POST",
        path: `${path}/${verb}`,
        body,
        expect: "results",
      });
      for (const [index, { place }] of batch.entries()) statuses[place] = results[index]?.status as ReceiptStatus;
    }
  }
  return (Array.isArray(given) ? statuses : statuses[0]) as Statuses<Given>;
}

function byGroup(verb: string, deliveries: Receipt[]): Map<string, { receipt: string; place: number }[]> {
  const groups = new Map<string, { receipt: string; place: number }[]>();
  for (const [place, delivery] of deliveries.entries()) {
    if (typeof delivery?.receipt !== "string") {
      throw new InvalidInput(`${verb} takes what consume returned, or { topic, group, receipt }`);
    }
    const path = groupPath(delivery.topic, delivery.group);
    const entries = groups.get(path) ?? [];
    entries.push({ receipt: delivery.receipt, place });
    groups.set(path, entries);
  }
  return groups;
}

/** A reason is often an error's text, and must not fail the nack by its length or by half a surrogate pair. */
function withSendableReason(fields: { reason?: unknown }): object {
  if (typeof fields.reason !== "string") return fields;
  return { ...fields, reason: Buffer.from(fields.reason.slice(0, REASON_BYTES)).toString() };
}
