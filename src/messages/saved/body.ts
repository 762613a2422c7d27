// The rows of a table that hold data: those under its header, without the notes that people put below them.
import type { Batches } from '../message.js';
import type { Sample } from '../sample.js';
import { type Header, isSameRow } from './header.js';
import type { Grid, Row } from './rows.js';
import { nameOf, unreadable } from './text.js';

const MOST_NOTES = 10;
const NUMBER_OR_TIME = /^\d[\d .,:/TZ+-]*$/;
/** Has a word, and is no piece of JSON. */
const WORDED = /^(?![[{]).*\p{L}{2}/su;

/** Messages that were saved one after another each bring their header. */
const isUnder = (header: Header, row: Row): boolean => row.line >= header.dataLine && !isSameRow(row, header);

export const firstCellOf = ({ first }: Grid, header: Header): string =>
  first.find((row) => isUnder(header, row))?.cells[0] ?? '';

/** A note that other rows follow is handed on like them, and so is a row that may be cut off. */
export async function* bodyOf(sample: Sample, grid: Grid, header: Header): Batches<Row> {
  const width = header.cells.findLastIndex(Boolean) + 1;
  const isUnderNumbers = NUMBER_OR_TIME.test(firstCellOf(grid, header));
  const isNote = ({ cells, cells: [start = ''] }: Row): boolean =>
    (isUnderNumbers ? !/^\d\S*( \d|$)/.test(start) : cells.length < width && start.includes(' ')) &&
    2 * cells.filter(Boolean).length <= width &&
    WORDED.test(nameOf(start));

  const notes: Row[] = [];
  let [hasData, hasGaps] = [false, false];
  for await (const batch of grid.rows()) {
    const rows: Row[] = [];
    for (const row of batch) {
      if (!isUnder(header, row)) {
        hasGaps ||= hasData && row.isAfterGap;
      } else if (hasData && notes.length < MOST_NOTES && isNote(row)) {
        notes.push(row);
      } else {
        hasGaps ||= hasData && row.isAfterGap;
        hasData = true;
        rows.push(...notes.splice(0), row);
      }
    }
    yield rows;
  }
  const [top] = notes;
  // An empty row sets a footer apart only where the rows above have none between them.
  if (!top || (top.isAfterGap && !hasGaps)) return;
  if (top.cells[0]?.includes(' '))
    throw unreadable(
      sample,
      `ends in text on line ${top.line}, which may be a footer or a broken row. Remove it if it is a footer, or else mend the row`,
    );
  yield notes;
}
