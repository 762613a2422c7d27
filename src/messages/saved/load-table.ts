// Loads a CSV or TSV sample whose rows are the messages.
import { isUtf8 } from 'node:buffer';
import { printable } from '../../model/text.js';
import type { Decoding, Parser } from '../decoders/decoder.js';
import { csv, type DelimitedDecoder, tsv } from '../decoders/delimited.js';
import type { Destination } from '../loader.js';
import { type Batches, type Frame, firstOf, mapBatches } from '../message.js';
import { type Sample, textRows } from '../sample.js';
import { bodyOf, firstCellOf } from './body.js';
import { findHeader, type Header } from './header.js';
import { type Grid, openGrid, type Row } from './rows.js';
import { spellerFor } from './spelling.js';
import { bytesOf, nameOf, spelledAs, unreadable } from './text.js';

/** The destination's parser, where that reads CSV or TSV. */
export function delimitedParser({
  ingestions: [{ parser }],
  messageColumn,
}: Destination): (Parser & { readonly decoder: DelimitedDecoder }) | null {
  const decoder = [csv, tsv].find((one) => one === parser?.decoder);
  return parser && decoder && messageColumn === null ? { ...parser, decoder } : null;
}

const noHeader = (sample: Sample, { first }: Grid): Error =>
  unreadable(
    sample,
    `has no header that drift can tell from its rows, which start on line ${first[0]?.line ?? 1}. Put a line above them with a name for each column`,
  );

const TOTAL =
  /^((grand |sub|sous-)?tota(ls?|le|al)|sum(me|ma|a)?|somme|gesamt(summe|ergebnis)?|razem|celkem|toplam|итого|合計|合计) ?:?$/i;

/** A view tells `ID` from `id`, and nothing shows whether the producer or a person wrote the header so. */
function requireSameCase(sample: Sample, { cells }: Header, keys: readonly string[]): void {
  const read = cells.map(nameOf).filter((name) => keys.includes(spelledAs(keys, name)));
  const respelled = read.filter((name) => !keys.includes(name));
  const [name = ''] = respelled;
  if (respelled.length > 1 && 2 * respelled.length > read.length)
    throw unreadable(
      sample,
      `has its header in another letter case than the view reads, as "${printable(name)}" for "${printable(spelledAs(keys, name))}". If only the file differs, respell the header. If the producer does, give its messages as JSON`,
    );
}

const quoted = (cell: string): string => (/[",\r\n]|^\s|\s$/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);

/** As people save a table: every cell gets its plain spelling, and the engine reads the rows as standard CSV. */
async function loadTidied(
  decoding: Decoding,
  sample: Sample,
  grid: Grid,
  header: Header,
  destination: Destination,
): Promise<void> {
  const [{ parser, topics }] = destination.ingestions;
  const width = header.cells.findLastIndex(Boolean) + 1;
  const names = header.cells.slice(0, width);
  const shown = (index: number): string => `"${printable(nameOf(names[index] ?? ''))}"`;
  const twice = names.findIndex((name, index) => name && names.indexOf(name) < index);
  if (twice >= 0) throw unreadable(sample, `has two columns named ${shown(twice)}. Rename one`);
  if (destination.messageColumn !== null) requireSameCase(sample, header, destination.keys ?? []);

  const frameOf = (line: number, cells: readonly string[]): Frame => {
    const value = bytesOf(cells.map(quoted).join(','));
    if (!isUtf8(value)) throw unreadable(sample, `is not UTF-8 text, as line ${line} shows. Save it as UTF-8`);
    return { value, line, topic: topics[0], isWhole: true };
  };
  const body = (): Batches<Row> => bodyOf(sample, grid, header);
  const spell = spellerFor(await firstOf(body()), width);
  const startsWithNumbers = /^\d/.test(firstCellOf(grid, header));
  const tidy = ({ line, cells }: Row): Frame => {
    if (startsWithNumbers && TOTAL.test(nameOf(cells[0] ?? '')))
      throw unreadable(sample, `has a row of totals on line ${line}, which would count as a message. Remove it`);
    const used = cells.slice(0, Math.max(width, cells.findLastIndex(Boolean) + 1));
    return frameOf(
      line,
      used.map((cell, index) => {
        const plain = spell(cell, index);
        if (plain !== null) return plain;
        throw unreadable(
          sample,
          `has a number on line ${line}, in the column ${shown(index)}, whose comma may mark decimals or thousands. Write it with a decimal point and no grouping`,
        );
      }),
    );
  };
  const table = destination.messageColumn === null ? parser : null;
  const settings = { ...table?.settings, format_csv_delimiter: ',', format_csv_allow_double_quotes: '1' };
  const rows = mapBatches(body(), tidy);
  return csv.loadRows(
    decoding,
    { decoder: csv, hasHeader: true, columns: table?.columns ?? [], settings },
    rows,
    frameOf(header.line, names),
  );
}

export async function loadTable(decoding: Decoding, sample: Sample, destination: Destination): Promise<void> {
  const own = delimitedParser(destination);
  const syntax = own?.decoder.syntaxOf(own.settings);
  const grid = await openGrid(sample, syntax?.delimiter);
  const known = destination.keys ?? own?.columns.map(({ name }) => name) ?? [];
  const header = findHeader(grid, known);
  if (
    !own ||
    !syntax ||
    (own.decoder === csv ? grid.delimiter === '\t' && syntax.delimiter !== '\t' : grid.delimiter !== '\t')
  ) {
    if (!header) throw noHeader(sample, grid);
    return loadTidied(decoding, sample, grid, header, destination);
  }
  if (grid.delimiter !== syntax.delimiter)
    throw unreadable(
      sample,
      `has "${grid.delimiter}" between its cells, where the Kafka table reads "${printable(syntax.delimiter)}" and would refuse such messages. If only the file differs, save it with that separator`,
    );

  // These may be the producer's own bytes, so the table's parser judges them as they are.
  if (own.hasHeader && !header) throw noHeader(sample, grid);
  const hasNames = own.hasHeader || header?.cells.some((cell) => known.includes(nameOf(cell)));
  const [topic] = destination.ingestions[0].topics;
  const written = hasNames
    ? (await firstOf(textRows(sample, syntax))).find(({ line }) => line === header?.line)
    : undefined;
  const start = written && header ? header.dataLine : 0;
  const rows = mapBatches(textRows(sample, syntax), (row) =>
    (row.line ?? 0) < start || written?.value.equals(row.value) ? [] : { ...row, topic },
  );
  return own.decoder.loadRows(decoding, own, rows, own.hasHeader ? written : undefined);
}
