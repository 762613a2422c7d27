// The read side of a Confluent-compatible schema registry.
import { setTimeout as sleep } from 'node:timers/promises';
import { DriftError, messageOf } from '../../model/error.js';
import { printable } from '../../model/text.js';
import { MAX_SCHEMA_BYTES } from './declared.js';

const TIMEOUT_SECONDS = 10;
/** A hosted registry limits the rate of requests, and says so with 429 or 503. */
const SECONDS_TO_RETRY = [1, 3];
const MAX_REFERENCES = 500;
/** JSON's escapes can double a schema's length. */
const MAX_ANSWER_BYTES = 2 * MAX_SCHEMA_BYTES;

export interface Registered {
  readonly id: number;
  /** `AVRO`, `PROTOBUF` or `JSON`. */
  readonly type: string;
  readonly text: string;
  /** The texts that it refers to, by their names, each after those that it refers to itself. */
  readonly references: ReadonlyMap<string, string>;
  /** As in `version 2 of orders-value, id 17`. */
  readonly label: string;
}

interface Version {
  readonly subject: string;
  readonly version: number;
}

interface Answer {
  readonly schema: string;
  readonly schemaType?: string;
  readonly references?: readonly (Version & { readonly name: string })[];
}

/** A `%` that starts no escape is taken as it is. */
const unescaped = (text: string): string =>
  text.replace(/(%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());

function parseAddress(address: string): URL {
  const url = URL.canParse(address) ? new URL(address) : null;
  // A password with a bare slash or hash would be taken for a host and a path.
  if (url && /^https?:$/.test(url.protocol) && !`${url.pathname}${url.search}${url.hash}`.includes('@')) return url;
  throw new DriftError(
    '--schema-registry (or SCHEMA_REGISTRY_URL) takes one address, as http(s)://[user:password@]host:port. Percent-encode any / ? # or @ in the login.',
  );
}

async function textOf(response: Response): Promise<string> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of response.body ?? []) {
    length += chunk.length;
    if (length > MAX_ANSWER_BYTES)
      throw new DriftError(`sent a schema of more than ${MAX_SCHEMA_BYTES / 2 ** 20} MiB, the most that drift reads`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

function whyRefused(status: number, hasLogin: boolean): string {
  if (status === 401 || status === 403)
    return hasLogin ? 'Check the login in its URL' : 'Put a login in its URL, as in https://key:secret@host';
  return status >= 300 && status < 400
    ? 'Give the address that it redirects to'
    : 'Check its address, and that it is up';
}

export class Registry {
  /** The host alone, since any other part of the address may be secret. */
  readonly label: string;
  // Private in earnest, so that no log or JSON of an object can show them.
  readonly #url: URL;
  readonly #authorization: string | undefined;
  readonly #answers = new Map<string, Promise<unknown>>();

  constructor(
    address: string,
    private readonly signal?: AbortSignal,
  ) {
    const url = parseAddress(address);
    const login = url.username || url.password ? unescaped(`${url.username}:${url.password}`) : undefined;
    this.#authorization = login && `Basic ${Buffer.from(login).toString('base64')}`;
    [url.username, url.password] = ['', ''];
    this.#url = url;
    this.label = `the schema registry at ${url.host}`;
  }

  /** The address, where it holds nothing that has to stay out of a file. */
  get publicUrl(): string | null {
    return this.#authorization || this.#url.search ? null : this.#url.href.replace(/\/$/, '');
  }

  /** `null` where the registry has no such id. */
  async schema(id: number): Promise<Registered | null> {
    const answer = await this.getSchema(`schemas/ids/${id}`);
    if (!answer) return null;
    const references = new Map<string, string>();
    const asked = new Set<string>();
    const follow = async (from: Answer): Promise<void> => {
      for (const { name, subject, version } of from.references ?? []) {
        if (asked.has(name)) continue;
        if (asked.add(name).size > MAX_REFERENCES)
          throw new DriftError(`the schema with id ${id} has more than ${MAX_REFERENCES} references`);
        const referred = await this.getSchema(`subjects/${encodeURIComponent(subject)}/versions/${Number(version)}`);
        if (!referred)
          throw new DriftError(
            `${this.label} lacks version ${version} of ${printable(subject)}, which id ${id} refers to`,
          );
        await follow(referred);
        references.set(name, referred.schema);
      }
    };
    await follow(answer);
    return { id, type: answer.schemaType ?? 'AVRO', text: answer.schema, references, label: await this.labelOf(id) };
  }

  /** Not every registry or login can list an id's versions, and the id names the schema well enough. */
  private async labelOf(id: number): Promise<string> {
    const versions = await this.get(`schemas/ids/${id}/versions`).catch(() => null);
    const [first] = Array.isArray(versions) ? (versions as (Version | null)[]) : [];
    return first?.subject ? `version ${first.version} of ${first.subject}, id ${id}` : `schema id ${id}`;
  }

  private async getSchema(path: string): Promise<Answer | null> {
    const answer = (await this.get(path)) as Answer | null;
    if (answer === null || (typeof answer.schema === 'string' && Array.isArray(answer.references ?? []))) return answer;
    throw new DriftError(`${this.label} answered with no schema. Check its address`);
  }

  private get(path: string): Promise<unknown> {
    const answer = this.#answers.get(path) ?? this.request(path);
    this.#answers.set(path, answer);
    return answer;
  }

  private async request(path: string, retries = 0): Promise<unknown> {
    const url = new URL(this.#url);
    url.pathname = `${url.pathname.replace(/\/+$/, '')}/${path}`;
    const timeout = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
    try {
      const response = await fetch(url, {
        headers: { accept: 'application/json', ...(this.#authorization && { authorization: this.#authorization }) },
        // Only the address that was given is ever contacted.
        redirect: 'manual',
        signal: this.signal ? AbortSignal.any([this.signal, timeout]) : timeout,
      });
      const text = await textOf(response);
      const pause = [429, 503].includes(response.status) ? SECONDS_TO_RETRY[retries] : undefined;
      // Not awaited, so that the next try words its own errors.
      if (pause) return sleep(pause * 1000, null, { signal: this.signal }).then(() => this.request(path, retries + 1));
      if (response.status === 404) return null;
      if (response.ok) return JSON.parse(text);
      throw new DriftError(
        `answered HTTP ${response.status}. ${whyRefused(response.status, Boolean(this.#authorization))}`,
      );
    } catch (error) {
      this.signal?.throwIfAborted();
      if (error instanceof DriftError) throw new DriftError(`${this.label} ${error.message}`);
      if (timeout.aborted) throw new DriftError(`${this.label} gave no answer in ${TIMEOUT_SECONDS} s`);
      if (error instanceof SyntaxError) throw new DriftError(`${this.label} answered with no JSON. Check its address`);
      const { cause = error } = error as Error;
      throw new DriftError(
        `${this.label} cannot be reached: ${(cause as NodeJS.ErrnoException).code ?? messageOf(cause)}`,
      );
    }
  }
}

/** The registry that the option or the environment names, if one does. Nothing is asked of it yet. */
export function openRegistry(option: string | undefined, signal?: AbortSignal): Registry | null {
  const address = option ?? (process.env.SCHEMA_REGISTRY_URL || undefined);
  return address === undefined ? null : new Registry(address, signal);
}

const FRAME_BYTES = 5;

/** A registry's framing is a zero and the schema's id. */
export const idOf = (message: Buffer): number | undefined =>
  message.length >= FRAME_BYTES && message[0] === 0 ? message.readUInt32BE(1) : undefined;

export const afterId = (message: Buffer): Buffer => message.subarray(FRAME_BYTES);
