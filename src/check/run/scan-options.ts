import type { DeploymentOptions } from '../../catalog/deployment.js';
import type { SchemaOptions } from '../../messages/binary/options.js';
import { DriftError } from '../../model/error.js';

/** Which messages to look at. */
export interface ScanOptions extends DeploymentOptions, Pick<SchemaOptions, 'schemaRegistry' | 'formatSchemas'> {
  /** `30m`, `24h` (default), `7d`, an ISO 8601 timestamp (UTC unless it says otherwise) or `all`. */
  readonly since?: string;
  /** The source's load time. Default: detected. */
  readonly timeColumn?: string;
  /** The most messages to inspect a flow, or `all`. Default: 1,000,000. */
  readonly maxMessages?: number | string;
  /** The longest to spend on a flow, such as `90s`. Default: `5m`. */
  readonly timeout?: string;
  /** A file of messages to take in place of the source's; `-` is stdin. */
  readonly sample?: string;
  /** Kafka brokers, with commas between them, to take the topic's newest messages in place of the source's. */
  readonly brokers?: string;
  /** A file with the producer's JSON Schema, `.avsc` or `.proto[:Message]`. */
  readonly schema?: string;
}

export type Since = { readonly text: string } & (
  | { readonly secondsAgo: number }
  | { readonly at: number }
  | { readonly all: true }
);

export interface Limits {
  readonly since: Since;
  readonly maxMessages: number;
  readonly timeoutSeconds: number;
}

const UNIT_SECONDS: Readonly<Record<string, number>> = { s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };
const DEFAULT_MAX_MESSAGES = 1_000_000;
/** What a timer can wait. */
const LONGEST_TIMEOUT_SECONDS = 24 * 86_400;

function durationSeconds(text: string): number | undefined {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)([smhdw])$/i.exec(text.trim()) ?? [];
  return Number(amount) * (UNIT_SECONDS[unit.toLowerCase()] ?? 0) || undefined;
}

function parseSince(text: string): Since {
  if (text === 'all') return { text, all: true };
  const secondsAgo = durationSeconds(text);
  if (secondsAgo) return { text, secondsAgo };
  const [, date = '', time = '00:00', zone = 'Z'] =
    /^(\d{4}-\d\d-\d\d)(?:[T ]([\d:.]+) ?(Z|[+-]\d\d:?\d\d)?)?$/.exec(text.trim()) ?? [];
  const at = Date.parse(`${date}T${time}${zone}`) / 1000;
  // Date.parse takes 31 February for a day in March.
  if (Number.isNaN(at) || !new Date(date).toISOString().startsWith(date)) {
    throw new DriftError(
      `--since takes 30m, 24h, 7d, a timestamp such as 2026-01-02T03:04:05Z, or all. It got "${text}".`,
    );
  }
  return { text, at };
}

export function parseLimits({
  since = '24h',
  maxMessages = DEFAULT_MAX_MESSAGES,
  timeout = '5m',
}: ScanOptions): Limits {
  const most = maxMessages === 'all' ? Infinity : Number(String(maxMessages).replace(/[,_](?=\d{3})/g, ''));
  if (!(most >= 1 && Math.floor(most) === most)) {
    throw new DriftError(`--max-messages takes a whole number from 1, or all. It got "${maxMessages}".`);
  }
  const timeoutSeconds = durationSeconds(/^[\d.]+$/.test(timeout) ? `${timeout}s` : timeout);
  if (!timeoutSeconds) throw new DriftError(`--timeout takes a duration such as 90s or 10m. It got "${timeout}".`);
  return {
    since: parseSince(since),
    maxMessages: most,
    timeoutSeconds: Math.min(timeoutSeconds, LONGEST_TIMEOUT_SECONDS),
  };
}
