// AWS Signature Version 4 for API Gateway. The AWS libraries are loaded only when a call is first signed.

import { InvalidInput, Unauthorized } from "./errors.js";

interface AwsCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}
export type Credentials = AwsCredentials | (() => Promise<AwsCredentials>);

interface Unsigned {
  method: string;
  path: string;
  query: Record<string, string>;
  headers: Record<string, string>;
  body: string | undefined;
}

export class Signer {
  readonly #url: URL;
  readonly #region: string | undefined;
  #credentials: Credentials | undefined;

  constructor(url: URL, region: string | undefined, credentials: Credentials | undefined) {
    const inHost = /\.execute-api\.([a-z0-9-]+)\./.exec(url.hostname)?.[1];
    this.#url = url;
    this.#region = inHost || region || process.env.AWS_REGION || process.env.AWS_DEFAULT_REGION;
    this.#credentials = credentials;
  }

  /** The request's headers, with a signature. */
  async sign(request: Unsigned): Promise<Record<string, string>> {
    const region = this.#region;
    if (!region) throw new InvalidInput("the URL names no AWS region to sign for: give the region, or set AWS_REGION");
    const [{ SignatureV4 }, { Hash }] = await Promise.all([
      import("@smithy/signature-v4"),
      import("@smithy/hash-node"),
    ]);
    const credentials = await this.#currentCredentials();
    const sha256 = Hash.bind(null, "sha256");
    const signer = new SignatureV4({ service: "execute-api", region, credentials, sha256, applyChecksum: false });
    const { protocol, hostname, host } = this.#url;
    return (await signer.sign({ ...request, protocol, hostname, headers: { ...request.headers, host } })).headers;
  }

  async #currentCredentials(): Promise<AwsCredentials> {
    if (!this.#credentials) {
      const { defaultProvider } = await import("@aws-sdk/credential-provider-node");
      this.#credentials ??= defaultProvider();
    }
    try {
      const found = typeof this.#credentials === "function" ? await this.#credentials() : this.#credentials;
      if (!found?.accessKeyId || !found.secretAccessKey) throw new Error("no accessKeyId or no secretAccessKey");
      return found;
    } catch (cause) {
      throw new Unauthorized(`cannot get AWS credentials (${cause}): set AWS_PROFILE, or give a token`, { cause });
    }
  }
}
