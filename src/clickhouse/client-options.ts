// What a URL and the environment say about a server: who logs in and how, and what goes with each request.
import { Agent } from 'node:https';
import type { ClickHouseClientConfigOptions } from '@clickhouse/client';
import { DriftError } from '../model/error.js';
import { type Environment, readTlsFiles } from './tls-files.js';

export interface Credentials {
  readonly user?: string | undefined;
  readonly password?: string | undefined;
}

/** Parameters that are no settings. */
const OF_THE_CLIENT = ['user', 'password', 'access_token', 'role', 'database'];

/** Parameters that would change the protocol, or let a read give only a part of its rows or a write return early. */
const REFUSED =
  /^(query(_id)?|session_(id|timeout|check)|(de)?compress|default_format|output_format_.*|limit|offset|final|.*_overflow_mode.*|additional_.*_filters?|skip_unavailable_shards|use_query_cache|wait_for_async_insert)$/;

/** The settings in the URL. ClickHouse itself refuses one that it does not know, or that this user may not change. */
export function settingsIn({ searchParams }: URL): Record<string, string> {
  const settings = [...searchParams].filter(([name]) => !OF_THE_CLIENT.includes(name));
  const [refused] = settings.find(([name]) => REFUSED.test(name)) ?? [];
  if (refused) {
    throw new DriftError(
      `The URL sets ${refused}, which could change or cut short the answers that drift relies on. Take it out.`,
    );
  }
  return Object.fromEntries(settings);
}

/** What the URL says wins over what is given beside it. */
function loginOf(
  url: URL,
  given: Credentials,
  env: Environment,
  hasCertificate: boolean,
): ClickHouseClientConfigOptions {
  const userInUrl = decodeURIComponent(url.username) || url.searchParams.get('user');
  const user = userInUrl || given.user;
  const password = decodeURIComponent(url.password) || url.searchParams.get('password') || given.password;
  const token = url.searchParams.get('access_token') || (!userInUrl && env.CLICKHOUSE_ACCESS_TOKEN?.trim());
  if (token && password) throw new DriftError('There is both an access token and a password for ClickHouse. Give one.');
  if (token) return { access_token: token };
  // ClickHouse refuses a login by certificate that comes with any other.
  if (hasCertificate && user && !password) {
    const headers = { 'X-ClickHouse-User': user, 'X-ClickHouse-SSL-Certificate-Auth': 'on' };
    return { set_basic_auth_header: false, http_headers: headers };
  }
  return { username: user || 'default', password: password || '' };
}

export function clientOptions(url: URL, given: Credentials, env: Environment): ClickHouseClientConfigOptions {
  const tls = readTlsFiles(env, 'CLICKHOUSE');
  if (tls.cert && url.protocol !== 'https:')
    throw new DriftError('CLICKHOUSE_SSL_CERTIFICATE_LOCATION is set, so the URL must start with https://.');
  const hasOwnTls = url.protocol === 'https:' && Boolean(tls.ca || tls.cert);
  return {
    url: url.origin,
    // A proxy may serve ClickHouse under a path.
    pathname: url.pathname === '/' ? undefined : url.pathname,
    database: url.searchParams.get('database') || undefined,
    role: url.searchParams.getAll('role'),
    http_agent: hasOwnTls ? new Agent({ ...tls, keepAlive: true }) : undefined,
    ...loginOf(url, given, env, Boolean(tls.cert)),
  };
}
