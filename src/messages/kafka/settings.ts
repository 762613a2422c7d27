import type { KafkaConfig } from 'kafkajs';
import { type Environment, readTlsFiles } from '../../clickhouse/tls-files.js';
import { DriftError } from '../../model/error.js';

const PROTOCOLS = ['plaintext', 'ssl', 'sasl_plaintext', 'sasl_ssl'] as const;
const MECHANISMS = ['plain', 'scram-sha-256', 'scram-sha-512'] as const;

function parseBrokers(list: string): string[] {
  const brokers = list.split(/[\s,]+/).filter(Boolean);
  const isAddress = (broker: string): boolean =>
    /^[\w.-]+(:\d+)?$/.test(broker) && Number(broker.split(':')[1] ?? 0) < 2 ** 16;
  // The list is not repeated, since it may hold a password.
  if (brokers.length === 0 || !brokers.every(isAddress)) {
    throw new DriftError(
      '--brokers takes host:port, with commas between several. TLS and SASL are set by KAFKA_SECURITY_PROTOCOL and KAFKA_SASL_USERNAME.',
    );
  }
  return brokers.map((broker) => (broker.includes(':') ? broker : `${broker}:9092`));
}

function choice<Value extends string>(env: Environment, name: string, values: readonly Value[]): Value | undefined {
  const value = values.find((one) => one === env[name]?.toLowerCase());
  if (env[name] && !value) throw new DriftError(`${name} must be one of ${values.join(', ').toUpperCase()}.`);
  return value;
}

/** The brokers, with TLS and SASL from the environment. A password goes out in clear only when that is asked for. */
export function kafkaSettings(
  list: string,
  env: Environment,
): Pick<KafkaConfig, 'ssl' | 'sasl'> & { brokers: string[] } {
  const { KAFKA_SASL_USERNAME: username, KAFKA_SASL_PASSWORD: password } = env;
  const tls = readTlsFiles(env, 'KAFKA');
  const implied = username ? 'sasl_ssl' : tls.ca || tls.cert ? 'ssl' : 'plaintext';
  const protocol = choice(env, 'KAFKA_SECURITY_PROTOCOL', PROTOCOLS) ?? implied;
  const brokers = parseBrokers(list);
  const ssl = protocol.endsWith('ssl') && tls;
  if (!protocol.startsWith('sasl')) return { brokers, ssl };
  if (!username || !password) throw new DriftError('SASL needs both KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD.');
  const mechanism = choice(env, 'KAFKA_SASL_MECHANISM', MECHANISMS) ?? 'plain';
  return { brokers, ssl, sasl: { mechanism, username, password } as KafkaConfig['sasl'] };
}

/** The brokers for the flows whose messages no table keeps. */
export const brokersOfEnvironment = (): string | undefined => process.env.KAFKA_BROKERS?.trim() || undefined;
