// Avro's container: a header with the schema, then blocks of records.
import { inflateRawSync } from 'node:zlib';
import { decompress as unzstd } from 'fzstd';
import snappy from 'snappyjs';
import { DriftError } from '../../../model/error.js';
import { printable } from '../../../model/text.js';
import {
  type Declared,
  MAX_SCHEMA_BYTES,
  plain,
  type RecordValue,
  type Schema,
  Undecodable,
  type Value,
} from '../declared.js';
import { DatumReader, writeDatum } from './datum.js';

const MAGIC = 'Obj\x01';
const SYNC = '\0'.repeat(16);
const MAX_BLOCK_BYTES = 256 * 1024 * 1024;
/** The count and the size of a block are two varints. */
const BLOCK_HEAD_BYTES = 20;
const CHECKSUM_BYTES = 4;

const fixed = (size: number): Declared => ({ ...plain('fixed', 'String'), size });
const recordOf = (...types: readonly Declared[]): Declared => ({
  kind: 'record',
  name: '',
  fields: types.map((type) => ({ name: '', type, description: '' })),
});
const [BYTES, LONG] = [plain('bytes', 'String'), plain('long', 'Int64')];
const HEADER = recordOf(fixed(MAGIC.length), { kind: 'map', keys: BYTES, values: BYTES }, fixed(SYNC.length));
const BLOCK_HEAD = recordOf(LONG, LONG);

const CODECS = new Map<string, (block: Buffer) => Uint8Array>([
  ['null', (block) => block],
  ['deflate', (block) => inflateRawSync(block, { maxOutputLength: MAX_BLOCK_BYTES })],
  ['snappy', (block) => snappy.uncompress(block.subarray(0, -CHECKSUM_BYTES), MAX_BLOCK_BYTES)],
  ['zstandard', (block) => unzstd(block)],
]);

/** Up to `length` bytes from a position; fewer at the end. */
export type ReadAt = (position: number, length: number) => Buffer;

function unpack(codec: string, block: Buffer): Buffer {
  const decompress = CODECS.get(codec);
  if (!decompress) {
    throw new DriftError(
      `its Avro blocks are packed with ${printable(codec.slice(0, 20))}. drift reads deflate, snappy and zstandard`,
    );
  }
  try {
    const bytes = decompress(block);
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  } catch {
    throw new Undecodable();
  }
}

/** The records of a container, a block at a time. It throws `Undecodable` where the container is damaged. */
export function* readContainer(
  readAt: ReadAt,
  schemaOf: (text: string) => Schema,
): Generator<{ schema: Schema; records: Buffer[] }> {
  const head = new DatumReader(readAt(0, 2 * MAX_SCHEMA_BYTES));
  const [magic, entries, sync] = (head.read(HEADER) as RecordValue).values;
  const meta = new Map((entries as RecordValue[]).map(({ values }) => values as [string, string]));
  const text = meta.get('avro.schema');
  if (magic !== MAGIC || text === undefined) throw new Undecodable();
  const schema = schemaOf(Buffer.from(text, 'latin1').toString());

  for (let at = head.position; readAt(at, 1).length > 0; ) {
    const lengths = new DatumReader(readAt(at, BLOCK_HEAD_BYTES));
    const [count = 0, size = 0] = (lengths.read(BLOCK_HEAD) as RecordValue).values.map(Number);
    if (size < 0 || size > MAX_BLOCK_BYTES) throw new Undecodable();
    const packed = readAt(at + lengths.position, size + SYNC.length);
    if (packed.toString('latin1', size) !== sync) throw new Undecodable();
    const block = unpack(meta.get('avro.codec') ?? 'null', packed.subarray(0, size));
    if (count < 0 || count > block.length) throw new Undecodable();
    const reader = new DatumReader(block);
    const records = Array.from({ length: count }, () => {
      const start = reader.position;
      reader.read(schema.root);
      return block.subarray(start, reader.position);
    });
    yield { schema, records };
    at += lengths.position + packed.length;
  }
}

/** A container of these records, in which the engine reads them without a registry. */
export function writeContainer({ text }: Schema, records: readonly Buffer[]): Buffer {
  const meta: Value = [{ values: ['avro.schema', Buffer.from(text).toString('latin1')] }];
  const header = writeDatum(HEADER, { values: [MAGIC, meta, SYNC] });
  if (records.length === 0) return header;
  const size = records.reduce((sum, { length }) => sum + length, 0);
  const head = writeDatum(BLOCK_HEAD, { values: [records.length, size] });
  return Buffer.concat([header, head, ...records, Buffer.from(SYNC, 'latin1')]);
}
