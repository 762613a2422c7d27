import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import kafkajs, { type ISocketFactory, type Kafka } from 'kafkajs';
import { ConnectionError } from '../../clickhouse/errors.js';
import { DriftError, messageOf } from '../../model/error.js';
import { registerCodecs } from './codecs.js';
import { kafkaSettings } from './settings.js';

/** A group's coordinator can take a few seconds to appear, as after a broker's start. */
export const RETRY = { retries: 6, initialRetryTime: 100, maxRetryTime: 500 } as const;

/** An error and what caused it, outermost first. */
export function causesOf(error: unknown): (Error & { readonly type?: string })[] {
  return error instanceof Error ? [error, ...causesOf(error.cause)] : [];
}

const ADVICE: readonly (readonly [RegExp, string])[] = [
  // kafkajs hides a refusal of the group behind its failure to find the coordinator.
  [
    /group (authorization|coordinator)|access group/i,
    'Allow this user to read groups named drift-*, or set KAFKA_GROUP_PREFIX.',
  ],
  [/SASL|authenticat/i, 'Check KAFKA_SASL_MECHANISM, KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD.'],
  [/certificate/i, 'Check KAFKA_SSL_CA_LOCATION, and the client certificate if the broker wants one.'],
  [/^Closed connection/, 'Check KAFKA_SECURITY_PROTOCOL, and KAFKA_SASL_USERNAME if the broker wants a login.'],
  [/./, 'Check --brokers, KAFKA_SECURITY_PROTOCOL, and that the addresses which the brokers advertise can be reached.'],
];

/** A kafkajs client that can be given up on: kafkajs itself cannot cancel a request. */
export class KafkaClient {
  readonly kafka: Kafka;
  readonly label: string;
  private readonly sockets = new Set<Socket>();
  private isClosed = false;

  constructor(
    brokers: string,
    private readonly signal: AbortSignal | undefined,
  ) {
    const settings = kafkaSettings(brokers, process.env);
    registerCodecs();
    this.label = settings.brokers.join(',');
    this.kafka = new kafkajs.Kafka({
      ...settings,
      clientId: 'drift',
      logLevel: kafkajs.logLevel.NOTHING,
      connectionTimeout: 8000,
      retry: RETRY,
      socketFactory: this.openSocket,
    });
  }

  /** Runs `work` until it has gone `seconds` without calling `alive`. */
  async watch<T>(seconds: number, work: (alive: () => void) => Promise<T>): Promise<T> {
    this.signal?.throwIfAborted();
    let giveUp = (_reason: unknown): void => {};
    const givenUp = new Promise<never>((_, reject) => {
      giveUp = reject;
    });
    const timer = setTimeout(() => giveUp(new Error(`no answer for ${seconds} s`)), seconds * 1000);
    const abort = (): void => giveUp(this.signal?.reason);
    this.signal?.addEventListener('abort', abort);
    try {
      return await Promise.race([work(() => void timer.refresh()), givenUp]);
    } catch (error) {
      this.signal?.throwIfAborted();
      if (error instanceof DriftError) throw error;
      const cause = messageOf(causesOf(error).at(-1) ?? error).replace(/\.?\s*$/, '');
      const advice = ADVICE.find(([pattern]) => pattern.test(cause))?.[1];
      throw new ConnectionError(`Cannot read from Kafka at ${this.label}: ${cause}. ${advice}`);
    } finally {
      clearTimeout(timer);
      this.signal?.removeEventListener('abort', abort);
    }
  }

  close(): void {
    this.isClosed = true;
    // With an error, since that is what makes kafkajs drop its requests and their timers.
    for (const socket of this.sockets) socket.destroy(new Error('closed'));
  }

  private readonly openSocket: ISocketFactory = ({ host, port, ssl, onConnect }) => {
    if (this.isClosed) throw new Error('closed');
    const socket = ssl
      ? connectTls({ host, port, servername: isIP(host) ? undefined : host, ...ssl }, onConnect)
      : connect({ host, port }, onConnect);
    this.sockets.add(socket);
    return socket.once('close', () => this.sockets.delete(socket));
  };
}
