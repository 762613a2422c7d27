import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { Sandbox } from '../clickhouse/sandbox/sandbox.js';
import type { Schemas } from './binary/schemas.js';
import type { Workbench } from './envelopes.js';
import { type Ingestion, skipsNestedObjects } from './ingestion.js';
import { HAS_FIELDS, type MessageFacts, type MessageSource, ROW_COLUMN } from './message-source.js';
import { MessageTable, type TableColumn } from './message-table.js';
import type { Writer } from './writer.js';

/** The flow's source, as a table that messages are to be loaded into. */
export interface Destination {
  readonly columns: readonly TableColumn[];
  /** `null` where the source parses each message into typed columns, and has none for the message itself. */
  readonly messageColumn: string | null;
  /** Whether the view expects a message to be a list. */
  readonly readsLists: boolean;
  /** The keys that the source's views read at the top of a message. They tell a message from its wrapping in a file. */
  readonly keys?: readonly string[];
  readonly ingestions: readonly [Ingestion, ...Ingestion[]];
}

/** Messages that no table keeps, so that they have to be loaded into the sandbox: a file, topics or a schema's examples. */
export interface Input {
  /** They come from Kafka itself, so they take the whole way through the Kafka table and its view. */
  readonly isTopic: boolean;
  /** The part of the work that needs no sandbox, and so need not wait for other flows. */
  fetch?(destination: Destination): Promise<void>;
  fill(
    bench: Workbench,
    table: MessageTable,
    destination: Destination,
  ): Promise<MessageFacts & Pick<MessageSource, 'locator' | 'notes'>>;
}

interface LoadOptions {
  readonly signal?: AbortSignal;
  /** Runs before the load, with the sandbox to itself. */
  readonly prepare?: () => Promise<void>;
}

/** Runs `work` with a folder for the files of inputs and loads, and then removes it. */
export async function withScratchFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'drift-messages-'));
  try {
    return await work(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Loads inputs into tables of one sandbox, one at a time. Flows with the same input and destination share a table. */
export class Loader {
  private readonly loaded = new Map<Input, Map<string, MessageSource>>();
  private readonly oneAtATime = pLimit(1);

  constructor(
    private readonly sandbox: Sandbox,
    private readonly folder: string,
    private readonly schemas: Schemas,
  ) {}

  async load(input: Input, destination: Destination, { signal, prepare }: LoadOptions = {}): Promise<MessageSource> {
    await input.fetch?.(destination);
    return this.oneAtATime(async () => {
      await prepare?.();
      const tables = this.loaded.get(input) ?? new Map<string, MessageSource>();
      const key = JSON.stringify(destination);
      const messages = tables.get(key) ?? (await this.sandbox.leniently(() => this.fill(input, destination, signal)));
      this.loaded.set(input, tables.set(key, messages));
      return messages;
    });
  }

  private async fill(input: Input, destination: Destination, signal?: AbortSignal): Promise<MessageSource> {
    const { connection } = this.sandbox;
    const { columns, messageColumn, ingestions } = destination;
    const folder = await mkdtemp(join(this.folder, 'load-'));
    const writers: Writer[] = [];
    const bench = {
      connection: signal ? connection.until(signal) : connection,
      folder,
      schemas: this.schemas,
      writers,
    };
    const isTyped = messageColumn === null;
    const own = isTyped ? [{ name: ROW_COLUMN, type: 'String' }] : [];
    const table = new MessageTable(bench, [...columns, ...own], messageColumn ?? ROW_COLUMN);
    await table.create();
    const facts = await input.fill(bench, table, destination);
    await rm(folder, { recursive: true });

    const { name, knownColumns } = table;
    const messages = {
      ...facts,
      writers,
      connection,
      table: name,
      knownColumns,
      serialColumn: '_drift_serial',
      window: null,
    };
    // A file holds what the source would hold, so it meets a parser only where the source itself is the Kafka table.
    const parsed = isTyped || input.isTopic ? ingestions.filter(({ parser }) => parser) : [];
    if (parsed.length === 0) return messages;
    return {
      ...messages,
      // A malformed row has no fields to judge, and is reported as rejected.
      window: HAS_FIELDS,
      parsing: {
        stalls: parsed.some(({ stalls }) => stalls),
        skipsNestedObjects: isTyped && skipsNestedObjects(ingestions[0]),
      },
    };
  }
}
