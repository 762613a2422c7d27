import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';
import { oneRow } from '../clickhouse/connection.js';
import { QueryError } from '../clickhouse/errors.js';
import type { Messages } from '../measure/messages.js';
import { DriftError } from '../model/error.js';
import type { Progress } from '../model/progress.js';
import { plural } from '../model/text.js';
import type { Twin } from '../rehearse/twin.js';
import type { Workbench } from './envelopes.js';
import { type Intake, plainIntake } from './intake.js';
import { loadSample, loadTopic } from './load.js';
import type { Batches, Message } from './message.js';
import { MessageTable, type SourceColumn } from './message-table.js';
import { emptySample, openSample, type Sample } from './sample.js';

export interface InputOptions {
  /** A file of messages to inspect instead of the source's; `-` is stdin. */
  readonly sample?: string;
  /** Kafka brokers, with commas between them, to read the newest messages of the topic itself. */
  readonly brokers?: string;
  /** The most messages to take from a topic; `Infinity` for all. Default: 10,000. */
  readonly maxMessages?: number;
  readonly signal?: AbortSignal;
  readonly onProgress?: Progress;
}

/** The table that messages are to be loaded as. */
export interface Destination {
  readonly columns: readonly SourceColumn[];
  /** `null` for a Kafka table with typed columns. */
  readonly messageColumn: string | null;
  /** Whether the view expects a message to be a list. */
  readonly readsLists: boolean;
  readonly intakes: readonly [Intake, ...Intake[]];
}

const DEFAULT_MAX_MESSAGES = 10_000;
const ROW_COLUMN = '_drift_row';

/** A run's sample or topics. Each is fetched once, and can be loaded for any number of flows. */
export class Inputs {
  private readonly spools = new Map<string, Promise<string[]>>();

  private constructor(
    private readonly options: InputOptions,
    private readonly folder: string,
    private readonly sample: Sample | null,
  ) {}

  /** Fails at once for a sample that is missing or empty. The caller closes the result. */
  static async open(options: InputOptions): Promise<Inputs> {
    const { sample, brokers, signal } = options;
    if ((sample === undefined) === (brokers === undefined)) throw new DriftError('Give either --sample or --brokers.');
    const folder = await mkdtemp(join(tmpdir(), 'drift-messages-'));
    try {
      return new Inputs(options, folder, sample === undefined ? null : await openSample(sample, folder, signal));
    } catch (error) {
      await rm(folder, { recursive: true });
      throw error;
    }
  }

  async load(twin: Twin, destination: Destination): Promise<Messages> {
    const { connection } = twin;
    const { columns, messageColumn } = destination;
    const bench = { connection, folder: await mkdtemp(join(this.folder, 'load-')) };
    const rowColumn = messageColumn === null ? [{ name: ROW_COLUMN, type: 'String' }] : [];
    const table = new MessageTable(bench, [...columns, ...rowColumn], messageColumn ?? ROW_COLUMN);
    const origin = await twin.leniently(async () => {
      await table.create();
      return this.sample
        ? this.fromSample(this.sample, bench, table, destination)
        : this.fromTopics(bench, table, destination);
    });
    return {
      ...origin,
      connection,
      table: table.name,
      window: null,
      ...(messageColumn === null && { rowColumn: ROW_COLUMN }),
    };
  }

  close(): Promise<void> {
    return rm(this.folder, { recursive: true, force: true });
  }

  private async fromSample(sample: Sample, bench: Workbench, table: MessageTable, destination: Destination) {
    const { intakes, messageColumn, readsLists } = destination;
    const onCount = (count: number): void =>
      this.options.onProgress?.(`${sample.description}: read ${plural(count, 'message')}`);
    try {
      await loadSample({ bench, table, intake: intakes[0], onCount }, sample, {
        isTyped: messageColumn === null,
        readsLists,
      });
    } catch (error) {
      if (error instanceof QueryError) throw new DriftError(`--sample: cannot load ${sample.name}: ${error.message}`);
      throw error;
    }
    const { isEmpty } = await oneRow<{ isEmpty: number }>(
      bench.connection,
      `SELECT count() = 0 AS isEmpty FROM ${table.name}`,
    );
    if (isEmpty) throw emptySample(sample.name);
    return {
      origin: 'sample',
      description: sample.description,
      timeColumn: null,
      locator: { line: '_drift_line' },
    } as const;
  }

  private async fromTopics(bench: Workbench, table: MessageTable, { intakes }: Destination) {
    const { maxMessages = DEFAULT_MAX_MESSAGES, onProgress } = this.options;
    const description = `newest of topic ${intakes.flatMap(({ topics }) => topics).join(', ')}`;
    const onCount = (count: number): void => onProgress?.(`${description}: loaded ${plural(count, 'message')}`);
    for (const intake of intakes)
      await loadTopic(
        { bench, table, intake, onCount },
        this.newest(intake.topics, Math.ceil(maxMessages / intakes.length)),
      );
    const locator = { partition: '_drift_partition', offset: '_drift_offset' };
    return { origin: 'topic', description, timeColumn: '_drift_time', locator } as const;
  }

  private async *newest(topics: readonly string[], maxMessages: number): Batches<Message> {
    const key = JSON.stringify([topics, maxMessages]);
    const spool = this.spools.get(key) ?? this.spool(topics, maxMessages);
    this.spools.set(key, spool);
    for (const path of await spool) yield deserialize(await readFile(path));
  }

  /** Messages wait on disk, so that the broker is not held up by the engine and memory stays flat. */
  private async spool(topics: readonly string[], maxMessages: number): Promise<string[]> {
    const { brokers = '', signal, onProgress } = this.options;
    const { readNewest } = await import('./topic.js');
    const folder = await mkdtemp(join(this.folder, 'topic-'));
    const paths: string[] = [];
    let count = 0;
    onProgress?.(`${topics.join(', ')}: connecting to Kafka`);
    await readNewest({ brokers, topics, maxMessages, signal }, async (messages) => {
      const path = join(folder, `${paths.length}`);
      paths.push(path);
      await writeFile(path, serialize(messages));
      count += messages.length;
      onProgress?.(`${topics.join(', ')}: fetched ${plural(count, 'message')}`);
    });
    return paths;
  }
}

/** A sample, or the newest messages of `topic`, for no flow: the table has the one column `message String`. */
export async function loadPlainMessages(twin: Twin, topic: string, options: InputOptions): Promise<Messages> {
  const inputs = await Inputs.open(options);
  try {
    const columns = [{ name: 'message', type: 'String' }];
    return await inputs.load(twin, {
      columns,
      messageColumn: 'message',
      readsLists: false,
      intakes: [plainIntake([topic])],
    });
  } finally {
    await inputs.close();
  }
}
