// Cuts a CSV or TSV file into cells, by whichever separator its first rows agree on.
import { createReadStream } from 'node:fs';
import { finished } from 'node:stream/promises';
import { CsvError, parse } from 'csv-parse';
import { DriftError } from '../../model/error.js';
import { type Batches, firstOf, MAX_MESSAGE_BYTES } from '../message.js';
import { BYTE_ORDER_MARK, readHead, type Sample } from '../sample.js';
import { isChatter } from './chatter.js';
import { unescaped, unreadable } from './text.js';

export interface Row {
  readonly line: number;
  readonly cells: readonly string[];
  /** The row above it is empty. */
  readonly isAfterGap: boolean;
}

export interface Grid {
  readonly delimiter: string;
  readonly first: readonly Row[];
  /** How many cells most of the first rows have. */
  readonly width: number;
  rows(): Batches<Row>;
}

/** The comma comes last, since it also stands in numbers and in text. */
const DELIMITERS = ['\t', ';', '|', ','];

/** Spreadsheets put quotes around a cell between tabs, where ClickHouse escapes it. */
const quotesCells = (head: string): boolean =>
  /(^|\t) *"([^"]|"")*" *(\t|\r?$)/m.test(head) && !/(^|\t)\{"/m.test(head);

/** The parser's own `rtrim` cannot take bytes. It leaves the quotes on a cell that has a blank after them. */
const trimmed = (cell: string): string =>
  cell.endsWith(' ') ? cell.replace(/(?<! ) +$/, '').replace(/^"(.*)"$/s, '$1') : cell;

async function* readRows(sample: Sample, delimiter: string, isQuoted: boolean): Batches<Row> {
  const rows: Row[] = [];
  let line = 1;
  let isAfterGap = false;
  const take = (record: readonly (string | Buffer)[]): null => {
    const cells = record.map((cell) => trimmed(cell.toString('latin1')));
    if (line === 1) cells[0] = cells[0]?.replace(BYTE_ORDER_MARK, '') ?? '';
    const text = cells.join(delimiter);
    const isEmpty = !cells.some(Boolean);
    if (!isEmpty && !isChatter(text)) rows.push({ line, isAfterGap, cells: isQuoted ? cells : cells.map(unescaped) });
    isAfterGap = isEmpty;
    // The parser's own count takes a CRLF inside quotes for two lines.
    line += text.split('\n').length;
    return null;
  };
  const parser = parse({
    delimiter,
    encoding: null,
    quote: isQuoted ? '"' : false,
    record_delimiter: ['\r\n', '\n'],
    ltrim: true,
    relax_quotes: true,
    relax_column_count: true,
    max_record_size: MAX_MESSAGE_BYTES,
    on_record: take,
  });
  const failure = finished(parser.resume()).catch((error: unknown) => error);
  for await (const chunk of createReadStream(sample.path)) {
    if (await new Promise((done) => parser.write(chunk, done))) break;
    yield rows.splice(0);
  }
  parser.end();
  const error = await failure;
  yield rows;
  if (error instanceof CsvError)
    throw unreadable(
      sample,
      `has a misplaced or unclosed quote, or a row above ${MAX_MESSAGE_BYTES / 2 ** 20} MiB, from line ${line} on. Mend that row`,
    );
  if (error) throw error;
}

/** The rows before a fault, which a wrong separator often causes. The right one meets it again when it reads them all. */
async function* untilFault(rows: Batches<Row>): Batches<Row> {
  try {
    yield* rows;
  } catch (error) {
    if (!(error instanceof DriftError)) throw error;
  }
}

/** `expected` is the separator of a Kafka table that reads such rows itself. */
export async function openGrid(sample: Sample, expected?: string): Promise<Grid> {
  const head = await readHead(sample.path);
  const gridOf = async (delimiter: string): Promise<Grid & { readonly agreeing: number }> => {
    const isQuoted = delimiter === '\t' ? quotesCells(head) : true;
    const rows = (): Batches<Row> => readRows(sample, delimiter, isQuoted);
    const first = await firstOf(untilFault(rows()));
    const countOf = (width: number): number => first.filter(({ cells }) => cells.length === width).length;
    // Among equally common widths the last wins, since titles stand at the top.
    const width = first
      .map(({ cells }) => cells.length)
      .reduce((best, one) => (countOf(one) >= countOf(best) ? one : best), 1);
    return { delimiter, first, width, rows, agreeing: width > 1 ? countOf(width) : 0 };
  };
  const grids = await Promise.all([...new Set([expected ?? [], DELIMITERS].flat())].map(gridOf));
  // The commas of JSON that is not quoted set no cells apart.
  if (/(^|\t)\{"/m.test(head) && !/,"\{""/.test(head)) return gridOf('\t');
  const best = grids.reduce((one, other) => (other.agreeing > one.agreeing ? other : one));
  return best.agreeing > 0 ? best : gridOf(expected ?? ',');
}
