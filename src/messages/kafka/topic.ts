import { randomUUID } from 'node:crypto';
import type { Admin, Consumer, KafkaMessage } from 'kafkajs';
import { DriftError } from '../../model/error.js';
import type { Message } from '../message.js';
import { causesOf, KafkaClient, RETRY } from './client.js';

interface TopicRequest {
  readonly brokers: string;
  readonly topics: readonly string[];
  readonly maxMessages: number;
  readonly signal?: AbortSignal | undefined;
}

/** The offsets of a partition that are still to be read. */
interface Range {
  readonly topic: string;
  readonly partition: number;
  next: bigint;
  readonly end: bigint;
}

const GREETING_SECONDS = 10;
const STALL_SECONDS = 30;
const GOODBYE_SECONDS = 2;
const FETCH_WAIT_MS = 200;
/** Compaction and open transactions leave offsets that never arrive, so this many empty fetches end the read too. */
const EMPTY_FETCHES = 10;

/** An equal share for each, where what a small one cannot use goes to the others. */
export function shareOut(sizes: readonly number[], total: number): number[] {
  const shares = sizes.map(() => 0);
  let left = total;
  [...sizes.entries()]
    .sort(([, one], [, other]) => one - other)
    .forEach(([index, size], done) => {
      const share = Math.min(size, Math.floor(left / (sizes.length - done)));
      shares[index] = share;
      left -= share;
    });
  return shares;
}

async function offsetsOf(admin: Admin, topic: string, label: string): Promise<Range[]> {
  try {
    const partitions = await admin.fetchTopicOffsets(topic);
    return partitions.map(({ partition, low, high }) => ({ topic, partition, next: BigInt(low), end: BigInt(high) }));
  } catch (error) {
    const types = causesOf(error).map(({ type }) => type);
    if (types.includes('UNKNOWN_TOPIC_OR_PARTITION') || types.includes('INVALID_TOPIC_EXCEPTION'))
      throw new DriftError(
        `Kafka at ${label} has no topic "${topic}". Check that --brokers is the cluster that has it.`,
      );
    if (types.includes('TOPIC_AUTHORIZATION_FAILED'))
      throw new DriftError(`Kafka at ${label} does not let this user read "${topic}". Grant Describe and Read on it.`);
    throw error;
  }
}

async function newestRanges(client: KafkaClient, { topics, maxMessages }: TopicRequest): Promise<Range[]> {
  const admin = client.kafka.admin({ retry: RETRY });
  const whole: Range[] = [];
  await client.watch(GREETING_SECONDS, async (alive) => {
    await admin.connect();
    for (const topic of topics) {
      whole.push(...(await offsetsOf(admin, topic, client.label)));
      alive();
    }
    await admin.disconnect();
  });
  const sizes = whole.map(({ next, end }) => Number(end - next));
  const shares = shareOut(sizes, maxMessages);
  return whole.map((range, index) => ({ ...range, next: range.end - BigInt(shares[index] ?? 0) }));
}

function messagesIn({ topic, partition, next, end }: Range, records: readonly KafkaMessage[]): Message[] {
  return records.flatMap(({ value, key, headers = {}, ...record }) => {
    const offset = BigInt(record.offset);
    // ClickHouse makes no row of a tombstone. An empty message is left to its format: in Protobuf it is a lost row.
    if (!value || offset < next || offset >= end) return [];
    const pairs = Object.entries(headers).flatMap(([name, values]) =>
      [values].flat().map((one) => [name, Buffer.from(one ?? '')] as const),
    );
    const timestamp = Math.max(0, Number(record.timestamp ?? 0));
    return [{ value, key, topic, partition, offset, timestamp, headers: pairs }];
  });
}

type Receive = (messages: readonly Message[]) => Promise<void>;

function consume(consumer: Consumer, ranges: readonly Range[], receive: Receive, alive: () => void): Promise<void> {
  const rangeOf = (topic: string, partition: number): Range | undefined =>
    ranges.find((range) => range.topic === topic && range.partition === partition);
  const isRead = ({ next, end }: Range): boolean => next >= end;
  const emptyFetches = new Map<number, number>();
  return new Promise((done, fail) => {
    const { events } = consumer;
    const restart = (): void => {
      for (const node of emptyFetches.keys()) emptyFetches.set(node, 0);
      for (const { topic, partition } of ranges.filter(isRead)) consumer.pause([{ topic, partitions: [partition] }]);
      alive();
    };
    consumer.on(events.CRASH, ({ payload }) => fail(payload.error));
    consumer.on(events.GROUP_JOIN, () => {
      for (const { topic, partition, next } of ranges) consumer.seek({ topic, partition, offset: `${next}` });
      restart();
    });
    // Unlike eachBatch, this also comes for a batch of nothing but transaction markers.
    consumer.on(events.END_BATCH_PROCESS, ({ payload }) => {
      const range = rangeOf(payload.topic, payload.partition);
      if (range) range.next = BigInt(payload.lastOffset) + 1n;
      if (ranges.every(isRead)) done();
      restart();
    });
    consumer.on(events.FETCH_START, ({ payload: { nodeId } }) => {
      emptyFetches.set(nodeId, (emptyFetches.get(nodeId) ?? 0) + 1);
      if ([...emptyFetches.values()].every((count) => count > EMPTY_FETCHES)) done();
    });
    const start = async (): Promise<void> => {
      await consumer.connect();
      await consumer.subscribe({ topics: [...new Set(ranges.map(({ topic }) => topic))], fromBeginning: true });
      await consumer.run({
        autoCommit: false,
        eachBatch: async ({ batch }) => {
          const range = rangeOf(batch.topic, batch.partition);
          if (range) await receive(messagesIn(range, batch.messages));
        },
      });
    };
    start().catch(fail);
  });
}

/** Fails unless the brokers answer and let this user in. */
export async function greet(brokers: string, signal: AbortSignal | undefined): Promise<void> {
  const client = new KafkaClient(brokers, signal);
  const admin = client.kafka.admin({ retry: RETRY });
  try {
    await client.watch(GREETING_SECONDS, () => admin.connect().then(admin.disconnect));
  } finally {
    client.close();
  }
}

/**
 * Reads the newest messages of every partition in a group of its own. It commits nothing and creates no topic.
 * It gives the number of offsets that it asked for and never got.
 */
export async function readNewest(request: TopicRequest, receive: Receive): Promise<number> {
  const client = new KafkaClient(request.brokers, request.signal);
  try {
    const ranges = await newestRanges(client, request);
    if (ranges.every(({ next, end }) => next === end)) return 0;
    const consumer = client.kafka.consumer({
      groupId: `${process.env.KAFKA_GROUP_PREFIX || 'drift-'}${randomUUID()}`,
      allowAutoTopicCreation: false,
      maxWaitTimeInMs: FETCH_WAIT_MS,
      retry: { ...RETRY, restartOnFailure: async () => false },
    });
    try {
      await client.watch(STALL_SECONDS, (alive) => consume(consumer, ranges, receive, alive));
      return ranges.reduce((sum, { next, end }) => sum + Math.max(0, Number(end - next)), 0);
    } finally {
      // A group that is not left in good order expires by itself.
      const leaving = consumer.disconnect().catch(() => {});
      await client.watch(GOODBYE_SECONDS, () => leaving).catch(() => {});
    }
  } finally {
    client.close();
  }
}
