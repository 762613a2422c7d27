// A file as records with named fields, one of which may hold the message: a dump of a topic, or an export of a table.
import { mkdtemp, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { quoteName } from '../../sql/quote.js';
import { fileTable, type Workbench } from '../envelopes.js';
import { type Batches, type Frame, firstOf, framesOf, type Message, mapBatches } from '../message.js';
import { JsonFramer } from '../parse/json-framer.js';
import { memberOf } from '../parse/json-member.js';
import { jsonMessages, type Sample, TABLE, textLines } from '../sample.js';
import { bodyOf } from './body.js';
import { findHeader } from './header.js';
import { openGrid } from './rows.js';
import { bytesOf, nameOf, peekJson, spelledAs, textOf, unescaped, unquoted } from './text.js';

export interface Records {
  /** Where nothing names the fields, each goes by its position. */
  readonly names: readonly string[];
  readonly hasNames: boolean;
  /** The records are JSON, so they could be the messages themselves. */
  readonly couldBeMessages: boolean;
  /** A field of every record. A null is left out, as a tombstone is; a record that is broken is handed on whole. */
  field(name: string): Batches<Message>;
  /** For rows inside a document, which have to be taken out of it even where they are the messages. */
  whole?(): Batches<Message>;
}

export const isObject = (value: unknown): value is Readonly<Record<string, unknown>> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

const positions = (width: number): string[] => Array.from({ length: width }, (_, index) => `${index}`);

const elementsOf = ({ value }: Message): Frame[] => framesOf(new JsonFramer('list'), value);

export const jsonField = (objects: Batches<Message>, name: string): Batches<Message> =>
  mapBatches(objects, (frame) => {
    // The framer does not look inside a line that ends as an object does.
    const member = memberOf({ ...frame, isWhole: true }, name);
    return member === null ? [] : { line: frame.line, value: member ? bytesOf(unquoted(textOf(member))) : frame.value };
  });

/** A row that is a list, as an object with these keys. */
const withNames = (names: readonly string[], row: Frame): Frame => {
  const members = elementsOf(row).map(
    (cell, index) => `${Buffer.from(JSON.stringify(names[index] ?? '')).toString('latin1')}:${textOf(cell)}`,
  );
  return { ...row, value: bytesOf(`{${members}}`) };
};

/** One document with its rows under `key`, as in ClickHouse's formats JSON and JSONCompact. */
function documentRecords(frames: () => Batches<Frame>, key: string, names: readonly string[]): Records {
  const whole = (): Batches<Frame> =>
    mapBatches(frames(), (document) => {
      const data = memberOf(document, key);
      if (!data || data === document) return document;
      const rows = elementsOf(data).map((row, index) => ({ ...row, line: index + 1 }));
      return rows.map((row) => (textOf(row).startsWith('[') ? withNames(names, row) : row));
    });
  return { names, hasNames: true, couldBeMessages: false, whole, field: (name) => jsonField(whole(), name) };
}

/** JSONCompactEachRow: a list on each line, with or without a line of names and one of types. */
function listRecords(frames: () => Batches<Frame>, [top = [], second = []]: readonly unknown[][]): Records {
  const isNames = (row: readonly unknown[]): boolean =>
    row.every((cell) => typeof cell === 'string' && /^[\w.]+(\(.*\))?$/.test(cell));
  const hasNames = isNames(top);
  const names = hasNames ? top.map(String) : positions(top.length);
  const field = (name: string): Batches<Message> => {
    let above = hasNames ? 1 + Number(isNames(second)) : 0;
    return jsonField(
      mapBatches(frames(), (row) => (above-- > 0 ? [] : withNames(names, row))),
      name,
    );
  };
  return { names, hasNames, couldBeMessages: false, field };
}

async function jsonRecords(sample: Sample, readsLists: boolean, keys: readonly string[]): Promise<Records | null> {
  const frames = (): Batches<Frame> => jsonMessages(sample, false);
  const values = (await firstOf(frames())).map((frame) => peekJson(textOf(frame))).filter((one) => one !== undefined);
  if (values.length > 0 && values.every(Array.isArray))
    return readsLists || !values.flat().some((one) => typeof one === 'string') ? null : listRecords(frames, values);
  const objects = values.filter(isObject);
  const [{ meta, data, rows } = {}] = objects;
  const columns =
    Array.isArray(meta) && meta.every((one) => isObject(one) && 'type' in one)
      ? meta.map(({ name }) => String(name))
      : [];
  if (columns.length > 0 && Array.isArray(data) && rows === data.length && !keys.includes('data'))
    return documentRecords(frames, 'data', columns);
  const names = [...new Set(objects.flatMap(Object.keys))];
  // DBeaver puts a result's rows under the text of its query.
  const [query = ''] = names;
  const result = objects[0]?.[query];
  if (names.length === 1 && /^\s*(select|with)\s.*\bfrom\s/is.test(query) && Array.isArray(result))
    return documentRecords(frames, query, Object.keys(result.find(isObject) ?? {}));
  return { names, hasNames: true, couldBeMessages: true, field: (name) => jsonField(frames(), name) };
}

async function tableRecords(sample: Sample, known: readonly string[]): Promise<Records> {
  const grid = await openGrid(sample);
  const header = findHeader(grid, known);
  const names = header?.cells.map((cell) => spelledAs(known, nameOf(cell))) ?? positions(grid.width);
  const field = (name: string): Batches<Message> =>
    mapBatches(header ? bodyOf(sample, grid, header) : grid.rows(), (row) => {
      const cell = row.cells[names.indexOf(name)] ?? row.cells.join(grid.delimiter);
      return cell === '\\N' ? [] : { line: row.line, value: bytesOf(cell) };
    });
  return { names, hasNames: header !== null, couldBeMessages: false, field };
}

async function tskvRecords(sample: Sample): Promise<Records> {
  const pairsOf = (row: Frame): Map<string, string> =>
    new Map(
      [...textOf(row).matchAll(/(?<=^|\t)([^\t=]+)=([^\t]*)/g)].map(([, key = '', value = '']) => [nameOf(key), value]),
    );
  const names = [...new Set((await firstOf(textLines(sample))).flatMap((row) => [...pairsOf(row).keys()]))];
  const field = (name: string): Batches<Message> =>
    mapBatches(textLines(sample), (row) => ({
      line: row.line,
      value: bytesOf(unescaped(pairsOf(row).get(name) ?? textOf(row))),
    }));
  return { names, hasNames: true, couldBeMessages: false, field };
}

/** The engine reads a binary export, and writes the one column out as JSON lines. */
async function binaryRecords({ connection, folder }: Workbench, sample: Sample): Promise<Records> {
  // Through a link, since the engine takes brackets and stars in a name for a pattern.
  const link = join(await mkdtemp(join(folder, 'export-')), 'table');
  await symlink(sample.path, link);
  const table = fileTable(link, sample.format);
  const names = (await connection.rows<{ name: string }>(`DESCRIBE ${table}`)).map(({ name }) => name);
  async function* field(name: string): Batches<Message> {
    const path = `${link}-column`;
    await connection.execute(`INSERT INTO FUNCTION ${fileTable(path, 'JSONEachRow')} SELECT ${quoteName(name)} AS field FROM ${table}
      SETTINGS engine_file_truncate_on_insert = 1, max_threads = 1`);
    yield* jsonField(jsonMessages({ ...sample, path }, false), 'field');
  }
  return { names, hasNames: true, couldBeMessages: false, field };
}

/** `null` for a format that wraps no messages. `keys` are those that the views read, and `columns` the source's. */
export function openRecords(
  bench: Workbench,
  sample: Sample,
  {
    readsLists,
    keys,
    columns,
  }: { readonly readsLists: boolean; readonly keys: readonly string[]; readonly columns: readonly string[] },
): Promise<Records | null> | null {
  switch (sample.format) {
    case 'JSONEachRow':
      return jsonRecords(sample, readsLists, keys);
    case TABLE:
      return tableRecords(sample, [...keys, ...columns]);
    case 'TSKV':
      return tskvRecords(sample);
    case 'Parquet':
    case 'Native':
      return binaryRecords(bench, sample);
    default:
      return null;
  }
}
