import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Connection } from '../clickhouse/connection.js';
import type { Column } from '../model/table.js';
import { quoteName, quoteString } from '../sql/quote.js';
import type { Schemas } from './binary/schemas.js';
import type { Message } from './message.js';
import type { Writer } from './writer.js';

export type TypedColumn = Pick<Column, 'name' | 'type'>;

/** An embedded engine, and a folder for the files that it is to read. */
export interface Workbench {
  readonly connection: Connection;
  readonly folder: string;
  readonly schemas: Schemas;
  /** The schemas of the Avro and Protobuf records that have been loaded on it so far. */
  readonly writers: Writer[];
}

/**
 * Takes a SELECT with a row for each row of some messages: the `ENVELOPE` columns, `_drift_text`, `_drift_rejection`,
 * `_drift_culprit`, and a `parsedColumn` for each column of the parser.
 */
export type Sink = (select: string) => Promise<void>;

export const parsedColumn = (index: number): string => `_drift_parsed_${index}`;

export const ACCEPTED = "'' AS _drift_rejection, '' AS _drift_culprit";

const FIELDS: Readonly<Record<string, string>> = {
  _drift_id: 'UInt32',
  _drift_writer: 'UInt32',
  _drift_line: 'UInt64',
  _drift_partition: 'UInt64',
  _drift_offset: 'UInt64',
  _drift_sent: 'DateTime64(3)',
  _drift_topic: 'String',
  _drift_key: 'String',
  _drift_headers: 'Array(Tuple(String, String))',
};

export const ENVELOPE = Object.keys(FIELDS).join(', ');

const FIXED_BYTES = 40;
const LONGEST_VARINT = 5;
const NOTHING = Buffer.alloc(0);

export function fileTable(path: string, format: string, columns?: readonly TypedColumn[]): string {
  const structure = columns ? [columns.map(({ name, type }) => `${quoteName(name)} ${type}`).join(', ')] : [];
  return `file(${[path, format, ...structure].map(quoteString).join(', ')})`;
}

/** RowBinary, which carries any bytes as they are. */
function encode(messages: readonly Message[]): Buffer {
  const sizeOf = ({ value, topic = '', key, headers = [] }: Message): number =>
    headers.reduce((sum, [name, text]) => sum + Buffer.byteLength(name) + text.length + 2 * LONGEST_VARINT, 0) +
    (FIXED_BYTES + 4 * LONGEST_VARINT + Buffer.byteLength(topic) + (key?.length ?? 0) + value.length);
  const buffer = Buffer.allocUnsafe(messages.reduce((sum, message) => sum + sizeOf(message), 0));
  let at = 0;
  const writeLength = (length: number): void => {
    let rest = length;
    for (; rest > 0x7f; rest >>>= 7) buffer[at++] = (rest & 0x7f) | 0x80;
    buffer[at++] = rest;
  };
  const writeText = (text: Buffer | string): void => {
    writeLength(Buffer.byteLength(text));
    at += typeof text === 'string' ? buffer.write(text, at) : text.copy(buffer, at);
  };
  const now = Date.now();
  messages.forEach(
    ({ line = 0, partition = 0, offset, timestamp = now, topic = '', key, headers = [], value, writer = 0 }, index) => {
      at = buffer.writeUInt32LE(index + 1, at);
      at = buffer.writeUInt32LE(writer, at);
      for (const number of [line, partition, offset ?? line, timestamp])
        at = buffer.writeBigInt64LE(BigInt(number), at);
      writeText(topic);
      writeText(key ?? NOTHING);
      writeLength(headers.length);
      for (const header of headers) header.forEach(writeText);
      writeText(value);
    },
  );
  return buffer.subarray(0, at);
}

/** A table of these messages, good until the next call: `ENVELOPE` and `_drift_value`. Ids count from 1. */
export async function stageEnvelopes({ folder }: Workbench, messages: readonly Message[]): Promise<string> {
  const path = join(folder, 'envelopes');
  await writeFile(path, encode(messages));
  const columns = Object.entries({ ...FIELDS, _drift_value: 'String' }).map(([name, type]) => ({ name, type }));
  return fileTable(path, 'RowBinary', columns);
}

/** Hands messages on as they are. */
export async function loadWhole(bench: Workbench, messages: readonly Message[], sink: Sink): Promise<void> {
  await sink(
    `SELECT ${ENVELOPE}, _drift_value AS _drift_text, ${ACCEPTED} FROM ${await stageEnvelopes(bench, messages)}`,
  );
}
