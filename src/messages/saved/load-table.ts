// Loads a CSV or TSV sample whose rows are the messages.
import { isUtf8 } from 'node:buffer';
import { printable } from '../../model/text.js';
import type { Decoding, Parser } from '../decoders/decoder.js';
import { csv, type DelimitedDecoder, tsv } from '../decoders/delimited.js';
import type { Destination } from '../loader.js';
import { type Frame, firstOf, mapBatches } from '../message.js';
import { type Sample, textRows } from '../sample.js';
import { findHeader, type Header, isSameRow } from './header.js';
import { type Grid, openGrid, type Row } from './rows.js';
import { spellerFor } from './spelling.js';
import { bytesOf, nameOf, unreadable } from './text.js';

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

const quoted = (cell: string): string => (/[",\r\n]|^\s|\s$/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);

/** As people save a table: every cell gets its plain spelling, and the engine reads the rows as standard CSV. */
function loadTidied(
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

  const frameOf = (line: number, cells: readonly string[]): Frame => {
    const value = bytesOf(cells.map(quoted).join(','));
    if (!isUtf8(value)) throw unreadable(sample, `is not UTF-8 text, as line ${line} shows. Save it as UTF-8`);
    return { value, line, topic: topics[0], isWhole: true };
  };
  // Messages that were saved one after another each bring their header.
  const isData = (row: Row): boolean => row.line >= header.dataLine && !isSameRow(row, header);
  const spell = spellerFor(grid.first.filter(isData), width);
  const startsWithNumbers = /^\d/.test(grid.first.find(isData)?.cells[0] ?? '');
  const tidy = ({ line, cells }: Row): Frame => {
    if (startsWithNumbers && /^(grand |sub)?totals?:?$/i.test(cells[0] ?? ''))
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
  const rows = mapBatches(grid.rows(), (row) => (isData(row) ? tidy(row) : []));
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
