import { createReadStream, createWriteStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { encodingOf } from '../model/encoding.js';
import { DriftError, fileProblem } from '../model/error.js';
import { PARQUET_MAGIC } from './decoders/parquet.js';
import { type Batches, CR, type Frame, type Framer, LF, MAX_MESSAGE_BYTES } from './message.js';
import { JsonFramer } from './parse/json-framer.js';
import { RowFramer, type RowSyntax } from './parse/row-framer.js';
import { isChatter, LONGEST_CHATTER, openingChatter } from './saved/chatter.js';

/** A `--sample`, as a plain file that can be read again for each flow. */
export interface Sample {
  /** For errors, as the user gave it. */
  readonly name: string;
  readonly description: string;
  readonly path: string;
  /** As ClickHouse names it, or `TABLE`. */
  readonly format: string;
  /** drift wrote the file itself, so its lines are messages whatever they look like. */
  readonly isMadeUp?: boolean;
}

/** Cells in rows. What sets them apart is found from the text, since a file's name often says otherwise. */
export const TABLE = 'table';

const HEAD_BYTES = 64 * 1024;
const OPEN_OBJECT = 0x7b;
const GZIP_MAGIC = '\x1f\x8b';
const ESCAPE = '\x1b';
/** As `jq -C` writes them, from the file's first byte on. */
const COLOUR = new RegExp(`${ESCAPE}\\[[\\d;]*m`, 'g');
const LONGEST_COLOUR = 32;
export const BYTE_ORDER_MARK = /^\xef\xbb\xbf/;
/** The counts of columns and rows, and the first column's name and type, each after its length. */
const NATIVE_START =
  /^[^\0 -\xff][\x80-\xff]*[^\x80-\xff][^ -\xff][\w.]+[^\x80-\xff](String|U?Int|Date|Nullable|LowCard)/;

const UNREADABLE: readonly (readonly [magic: RegExp, problem: string])[] = [
  [
    /^(([^\0]\0){2}|(\0[^\0]){2}|\0[^\0]\0\0\0[^\0]\0\0\0)/,
    'is UTF-16 with no byte order mark, or UTF-32. Save it as UTF-8',
  ],
  [/^(PK\cC\cD.*(xl\/|opendocument)|\xd0\xcf\cQ\xe0)/s, 'is a spreadsheet. Save it as CSV'],
  [/^(PK\cC\cD|\(\xb5\/\xfd|BZh\d1AY|\xfd7zXZ)/, 'is packed with something other than gzip. Unpack it first'],
  [
    /^\s*(\xe2\x94|\+--|Row 1:\r?\n|\|.*\|\r?\n\| ?:?-|\((.*,)?'\{")/,
    'is query output in the format Pretty, Vertical, Markdown or Values. Export it with FORMAT CSVWithNames',
  ],
];

const EXTENSIONS: readonly (readonly [extension: RegExp, format: string])[] = [
  [/\.(nd)?jsonl?(\.gz)?$/i, 'JSONEachRow'],
  [/\.tskv(\.gz)?$/i, 'TSKV'],
  [/\.(csv|tsv|tab)(\.gz)?$/i, TABLE],
];

/** The first bytes, a character each. */
export const readHead = async (path: string, bytes = HEAD_BYTES): Promise<string> =>
  (await buffer(createReadStream(path, { end: bytes - 1 }))).toString('latin1').replace(BYTE_ORDER_MARK, '');

/** Protobuf has no mark of its own, so it goes by the file's name. */
function binaryFormatOf(name: string, head: string): string | undefined {
  if (head.startsWith('Obj\x01')) return 'Avro';
  return /\.(pb|binpb|bin)(\.gz)?$/i.test(name) && !NATIVE_START.test(head) ? 'Protobuf' : undefined;
}

function formatOf(name: string, head: string): string {
  if (head.startsWith(PARQUET_MAGIC)) return 'Parquet';
  if (NATIVE_START.test(head)) return 'Native';
  const named = EXTENSIONS.find(([pattern]) => pattern.test(name))?.[1];
  if (named) return named;
  const firstLine = /\S.*/.exec(head)?.[0] ?? '';
  // Names above JSON lines, or cells beside them, make a table.
  if (/^(\w[\w.\t]*\r?\n(\w.*\r?\n)?\{"|\{".*\}\t\S|"(\w+"\r?\n|\{""))/.test(head)) return TABLE;
  if (/^[ \t]*[[{]/m.test(head)) return 'JSONEachRow';
  if (/^(tskv\t)?(?!sep=.$)[^\s,=]+=/.test(firstLine)) return 'TSKV';
  return /^[^{\n]*[\t,;|]/m.test(head) ? TABLE : 'JSONEachRow';
}

async function* withLineFeeds(chunks: AsyncIterable<Buffer>): AsyncIterable<Uint8Array> {
  for await (const chunk of chunks) yield chunk.map((byte) => (byte === CR ? LF : byte));
}

/** A code can lie across two chunks, so one that may be unfinished waits for the next. */
async function* withoutColours(chunks: AsyncIterable<Buffer>): AsyncIterable<Uint8Array> {
  let waiting = '';
  for await (const chunk of chunks) {
    const text = (waiting + chunk.toString('latin1')).replace(COLOUR, '');
    const start = text.indexOf(ESCAPE, text.length - LONGEST_COLOUR);
    waiting = start < 0 ? '' : text.slice(start);
    yield Buffer.from(start < 0 ? text : text.slice(0, start), 'latin1');
  }
  yield Buffer.from(waiting, 'latin1');
}

/** The first `count` lines are left empty, so that the others keep their numbers. */
async function* withoutFirstLines(chunks: AsyncIterable<Buffer>, count: number): AsyncIterable<string | Uint8Array> {
  let left = count;
  yield '\n'.repeat(count);
  for await (const chunk of chunks) {
    let start = 0;
    while (left > 0 && start < chunk.length) if (chunk[start++] === LF) left--;
    yield chunk.subarray(start);
  }
}

/** The file as one that can be read again, unpacked, in UTF-8 and with line feeds. Any copy is made in `folder`. */
async function plainFile(file: string, folder: string, signal: AbortSignal | undefined): Promise<string> {
  let path = resolve(file);
  const copy = async (name: string, convert: (input: Readable) => AsyncIterable<string | Uint8Array>) => {
    const input = file === '-' && name === 'piped' ? process.stdin : createReadStream(path);
    path = join(folder, name);
    await pipeline(convert(input), createWriteStream(path), { signal });
  };
  if (file === '-' || !(await stat(path)).isFile()) await copy('piped', (input) => input);
  if ((await readHead(path)).startsWith(GZIP_MAGIC)) await copy('unpacked', (input) => input.compose(createGunzip()));
  if (binaryFormatOf(file, await readHead(path))) return path;
  const encoding = encodingOf(Buffer.from(await readHead(path), 'latin1'));
  if (encoding !== 'utf-8')
    await copy('decoded', (input) =>
      Readable.toWeb(input).pipeThrough(new TextDecoderStream(encoding, { fatal: true })),
    );
  const head = await readHead(path);
  if (/^(?!PAR1)[^\0\n\r]*\r[^\0\n]+$/.test(head)) await copy('lines', withLineFeeds);
  if (head.search(COLOUR) === 0) await copy('uncoloured', withoutColours);
  // A file's first line tells its format, so there it is not enough to pass over chatter while reading.
  const { length } = openingChatter(await readHead(path));
  if (length > 0) await copy('quiet', (input) => withoutFirstLines(input, length));
  return path;
}

export const emptySample = (name: string): DriftError => new DriftError(`--sample: ${name} holds no message.`);

export async function openSample(file: string, folder: string, signal?: AbortSignal): Promise<Sample> {
  const name = file === '-' ? 'stdin' : `"${file}"`;
  const path = await plainFile(file, folder, signal).catch((error: unknown) => {
    signal?.throwIfAborted();
    throw new DriftError(`--sample: cannot read ${name}: ${fileProblem(error)}.`);
  });
  const head = await readHead(path);
  const description = `sample ${file === '-' ? 'from stdin' : basename(file)}`;
  const binary = binaryFormatOf(file, head);
  if (binary) return { name, description, path, format: binary };
  const problem = UNREADABLE.find(([magic]) => magic.test(head))?.[1];
  if (problem) throw new DriftError(`--sample: ${name} ${problem}.`);
  if (/^\s*(\[\s*\]\s*)?$/.test(head) && (await stat(path)).size <= HEAD_BYTES) throw emptySample(name);
  return { name, description, path, format: formatOf(file, head) };
}

async function* readFrames({ path, name }: Sample, framer: Framer): Batches<Frame> {
  const isData = ({ value }: Frame): boolean =>
    value[0] === OPEN_OBJECT || value.length > LONGEST_CHATTER || !isChatter(value.toString('latin1'));
  try {
    for await (const chunk of createReadStream(path)) yield framer.push(chunk).filter(isData);
    yield framer.end().filter(isData);
  } catch (error) {
    throw new DriftError(`--sample ${name}: ${fileProblem(error)}.`, { cause: error });
  }
}

/** Whether the file is a list of messages, as against messages that are lists. */
async function isOneList({ path }: Sample, readsLists: boolean): Promise<boolean> {
  // Lines above the list, such as a comment, are malformed messages of their own.
  const fromValue = (text: string): string => text.slice(Math.max(0, text.search(/^[ \t]*[[{]/m)));
  const head = fromValue(await readHead(path));
  if (readsLists) return /^\s*\[\s*\[/.test(head);
  if (!/^\s*\[/.test(head)) return false;
  // A first line that is longer than a message can only be a list of them.
  const text = (/\]\s*\n/.test(head) ? head : fromValue(await readHead(path, MAX_MESSAGE_BYTES))).trimStart();
  const lineEnd = text.indexOf('\n');
  const isMessage = lineEnd > 0 && !/[[,]/.test(text.slice(0, lineEnd).trimEnd().slice(-1));
  return !(isMessage && /^\s*[[{]/.test(text.slice(lineEnd)));
}

/** The messages of a JSON sample. Where the view `readsLists`, a list of objects is one message. */
export async function* jsonMessages(sample: Sample, readsLists: boolean): Batches<Frame> {
  yield* readFrames(sample, new JsonFramer((await isOneList(sample, readsLists)) ? 'list' : 'lines'));
}

/** The rows of a CSV, TSV or TSKV sample, without the blank lines, marks and line ends of whatever saved it. */
export async function* textRows(sample: Sample, syntax: RowSyntax): Batches<Frame> {
  const isFiller = (byte: number): boolean => byte === 0x20 || byte === syntax.delimiter.charCodeAt(0);
  for await (const frames of readFrames(sample, new RowFramer(syntax))) {
    yield frames.flatMap((frame) => {
      const start = BYTE_ORDER_MARK.test(frame.value.toString('latin1', 0, 3)) ? 3 : 0;
      const value = frame.value.subarray(start, frame.value.at(-1) === CR ? -1 : undefined);
      return value.every(isFiller) ? [] : [{ ...frame, value }];
    });
  }
}

export const textLines = (sample: Sample): Batches<Frame> => textRows(sample, { delimiter: '\n', quotes: '' });
