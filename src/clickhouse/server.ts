import { randomUUID } from 'node:crypto';
import { STATUS_CODES } from 'node:http';
import { text } from 'node:stream/consumers';
import { type ClickHouseClient, ClickHouseLogLevel, createClient } from '@clickhouse/client';
import { messageOf } from '../model/error.js';
import { withoutUrlSecrets } from '../model/secrets.js';
import { quoteString } from '../sql/quote.js';
import { type Credentials, clientOptions, settingsIn } from './client-options.js';
import { type Connection, parseRows } from './connection.js';
import { ConnectionError, QueryError } from './errors.js';

/** The longest delay that Node's timers take, about 24 days. Time limits come from abort signals. */
const NO_TIMEOUT = 2 ** 31 - 1;
const GREETING_SECONDS = 15;
/** How long to wait for a kill: briefly after an interrupt, and long where the next statement must not overtake it. */
const KILL_SECONDS = { ASYNC: 3, SYNC: 60 } as const;
/** A proxy closes a request that is silent for long, so the server is asked to send a header now and then. */
const KEEP_TALKING = { send_progress_in_http_headers: '1', http_headers_progress_interval_ms: '10000' } as const;
/** Room for those headers over several days. */
const MOST_HEADER_BYTES = 16 * 1024 * 1024;
/** The request may have arrived, and the connection was lost or a proxy gave up on it. */
const DROPPED = /ECONNRESET|EPIPE|ETIMEDOUT|socket hang up|aborted|^status (50[24]|524)/;
const TURNED_AWAY = /AUTHENTICATION_FAILED|REQUIRED_PASSWORD|UNKNOWN_USER|WRONG_PASSWORD|IP_ADDRESS_NOT_ALLOWED/;

/** Where ClickHouse's own error starts in a body. One that comes after the first rows cannot change the status. */
const SERVER_ERROR = /^(?:\{"exception": ?")?(?:Code: \d+\. DB::|(?:std::exception|Poco::Exception)\. Code: )[\s\S]*/m;

/** The error that an answer holds, if any. The client's own parser is not used, since it cuts a text at a bracket. */
function errorIn(body: string, status: number, label: string): Error | null {
  const reported = SERVER_ERROR.exec(body)?.[0];
  // A proxy's own page is never shown, since it can quote the request with its login.
  if (reported === undefined)
    return status < 300 ? null : new NoAnswer(label, `status ${status} ${STATUS_CODES[status] ?? ''}`.trim());
  const error = new QueryError(reported);
  if (!TURNED_AWAY.test(error.type)) return error;
  return new ConnectionError(
    `Authentication failed at ${label}. Check CLICKHOUSE_USER and CLICKHOUSE_PASSWORD, or the token or certificate.`,
  );
}

const ADVICE: readonly (readonly [RegExp, string])[] = [
  [
    /alert/,
    'If it wants a client certificate, set CLICKHOUSE_SSL_CERTIFICATE_LOCATION and CLICKHOUSE_SSL_KEY_LOCATION.',
  ],
  [/certificate/i, 'For a private authority, point CLICKHOUSE_SSL_CA_LOCATION at its certificate.'],
  [/^status 40[13]/, 'Check the login, the token or the certificate.'],
  [/^/, 'Check --url: it takes the HTTP port, usually 8123, or 8443 with https.'],
];

class NoAnswer extends ConnectionError {
  constructor(
    label: string,
    readonly reason: string,
    advice = ADVICE.find(([pattern]) => pattern.test(reason))?.[1],
  ) {
    super(`No answer from ClickHouse at ${label}: ${reason}. ${advice}`);
  }
}

function noAnswer(error: unknown, label: string): NoAnswer {
  const reported = error instanceof AggregateError ? messageOf(error.errors[0]) : messageOf(error);
  if (/EPROTO.*(wrong version number|packet length)/.test(reported))
    return new NoAnswer(label, 'this port does not speak TLS');
  const words = /SSL routines:\w*:([^:]+)/.exec(reported)?.[1] ?? withoutUrlSecrets(reported);
  return new NoAnswer(label, words.trim().split('\n')[0]?.slice(0, 200) ?? '');
}

const isDropped = (error: unknown): error is NoAnswer => error instanceof NoAnswer && DROPPED.test(error.reason);

const newQueryId = (): string => `drift-${randomUUID()}`;

type Settings = Readonly<Record<string, string>>;

/** Sends one statement, once. */
async function request(
  { client, label, settings }: Server,
  query: string,
  signal?: AbortSignal,
  id = newQueryId(),
): Promise<string> {
  let [body, status] = ['', 0];
  try {
    const answer = await client.exec({
      query,
      query_id: id,
      abort_signal: signal,
      ignore_error_response: true,
      clickhouse_settings: settings,
    });
    [body, status] = [await text(answer.stream), answer.http_status_code ?? 200];
  } catch (error) {
    throw noAnswer(error, label);
  }
  const error = errorIn(body, status, label);
  if (error) throw error;
  return body;
}

function rowsIn<Row>(body: string, label: string): Row[] {
  try {
    return parseRows<Row>(body);
  } catch {
    throw new NoAnswer(label, 'the answer is not JSON');
  }
}

interface Server {
  readonly client: ClickHouseClient;
  readonly label: string;
  /** They go with every request. */
  readonly settings: Settings;
}

class ServerConnection implements Connection {
  readonly label: string;

  constructor(
    private readonly server: Server,
    private readonly signal?: AbortSignal,
  ) {
    this.label = server.label;
  }

  async rows<Row>(sql: string): Promise<Row[]> {
    // Under the same id, so that the server refuses the second try if it could not kill the first.
    const id = newQueryId();
    const read = () => this.send(`${sql}\nFORMAT JSONEachRow`, id);
    return rowsIn(
      await read().catch((error: unknown) => (isDropped(error) ? read() : Promise.reject(error))),
      this.label,
    );
  }

  execute(sql: string): Promise<string> {
    return this.send(sql, newQueryId());
  }

  until(signal: AbortSignal): Connection {
    return new ServerConnection(this.server, this.signal ? AbortSignal.any([this.signal, signal]) : signal);
  }

  close(): Promise<void> {
    return this.server.client.close();
  }

  private async send(query: string, id: string): Promise<string> {
    this.signal?.throwIfAborted();
    const start = Date.now();
    try {
      return await request(this.server, query, this.signal, id);
    } catch (error) {
      if (error instanceof NoAnswer && this.signal?.aborted) {
        await this.kill(id, 'ASYNC');
        throw this.signal.reason;
      }
      if (!isDropped(error)) throw error;
      const seconds = Math.round((Date.now() - start) / 1000);
      await this.kill(id, 'SYNC');
      const advice =
        'If a proxy closes silent requests, raise its limit, or give this user send_progress_in_http_headers = 1.';
      throw new NoAnswer(this.label, `${error.reason} after ${seconds} s`, advice);
    }
  }

  /** ClickHouse keeps running a statement whose client has gone. If the kill fails too, there is nothing more to try. */
  private async kill(id: string, mode: keyof typeof KILL_SECONDS): Promise<void> {
    const patience = AbortSignal.timeout(KILL_SECONDS[mode] * 1000);
    await request(this.server, `KILL QUERY WHERE query_id = ${quoteString(id)} ${mode}`, patience).catch(() => {});
  }
}

const GREETING = "SELECT 1 AS one, toUInt8(getSetting('readonly')) AS readonly FORMAT JSONEachRow";

/** Makes sure that ClickHouse answers, and adds `KEEP_TALKING` where this user may change those settings. */
async function greet(server: Server, url: URL): Promise<Server> {
  const { label } = server;
  const patience = AbortSignal.timeout(GREETING_SECONDS * 1000);
  const ask = (settings: Settings) => request({ ...server, settings }, GREETING, patience);
  try {
    const answer = await ask(server.settings).catch((error: unknown) =>
      isDropped(error) ? ask(server.settings) : Promise.reject(error),
    );
    const [row] = rowsIn<{ one?: number; readonly?: number } | null>(answer, label);
    if (row?.one !== 1) throw new NoAnswer(label, 'what answers there is not ClickHouse');
    if (row.readonly === 1) return server;
  } catch (error) {
    if (patience.aborted) throw new NoAnswer(label, `silent for ${GREETING_SECONDS} s`);
    if (!(error instanceof QueryError && url.search)) throw error;
    // A name with no value may be the end of a password that has an & in it.
    const [name] =
      Object.entries(server.settings).find(
        ([key, value]) =>
          value && /^[a-z_]+$/i.test(key) && error.match(new RegExp(`[Ss]etting '?${key}\\b|'${key}' setting`)),
      ) ?? [];
    throw new ConnectionError(
      `ClickHouse at ${label} refuses a parameter of the URL${name ? `, ${name}` : ''}: ${error.message}`,
    );
  }
  // A constraint of the user's profile can forbid them too.
  const settings = { ...KEEP_TALKING, ...server.settings };
  return ask(settings).then(
    () => ({ ...server, settings }),
    () => server,
  );
}

/** Connects over HTTP or HTTPS. Credentials in the URL win over the ones given. */
export async function openServer(url: URL, credentials: Credentials): Promise<Connection> {
  const settings = settingsIn(url);
  const client = createClient({
    ...clientOptions(url, credentials, process.env),
    application: 'drift',
    request_timeout: NO_TIMEOUT,
    max_response_headers_size: MOST_HEADER_BYTES,
    log: { level: ClickHouseLogLevel.OFF },
  });
  try {
    return new ServerConnection(await greet({ client, label: url.host, settings }, url));
  } catch (error) {
    await client.close();
    throw error;
  }
}
