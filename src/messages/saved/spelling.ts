// Spells a spreadsheet's numbers and truth values as JSON does.
import type { Row } from './rows.js';
import { nameOf } from './text.js';

type Mark = ',' | '.';

/** Between thousands: a blank, an apostrophe, or the UTF-8 of a no-break space. */
const GAP = "[ ']|\xc2\xa0|\xe2\x80\xaf";

const NUMBER_WITH: Readonly<Record<Mark, RegExp>> = {
  ',': new RegExp(`^-?(0|[1-9]\\d*|[1-9]\\d{0,2}((\\.|${GAP})\\d{3})+)(,\\d+([eE][-+]?\\d+)?)?$`),
  '.': new RegExp(`^-?(0|[1-9]\\d*|[1-9]\\d{0,2}((,|${GAP})\\d{3})+)(\\.\\d+([eE][-+]?\\d+)?)?$`),
};

/** Grouped as only a number is. Plain blanks with no fraction may be those of a telephone number. */
const GAPPED = new RegExp(`^(?![\\d -]+$)-?[1-9]\\d{0,2}((${GAP})\\d{3})+(\\.\\d+)?$`);

/** TRUE and FALSE, as spreadsheets in other languages write them. */
const TRUTHS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    true: 'WAHR VRAI VERDADERO VERDADEIRO VERO WAAR SANT SAND SANN TOSI PRAWDA PRAVDA IGAZ DOĞRU ИСТИНА',
    false: 'FALSCH FAUX FALSO ONWAAR FALSKT FALSK USANN EPÄTOSI FAŁSZ NEPRAVDA HAMIS YANLIŞ ЛОЖЬ',
  }).flatMap(([truth, words]) => words.split(' ').map((word) => [word, truth] as const)),
);

const truthOf = (cell: string): string | undefined => TRUTHS.get(nameOf(cell));

/** Among other words, SAND or VERO is just a word. */
const holdsTruths = (cells: readonly string[]): boolean =>
  cells.filter(truthOf).length > cells.filter(Boolean).length / 2;

/** PostgreSQL writes truth values as these letters. */
const LETTERS: ReadonlyMap<string, string> = new Map(Object.entries({ t: 'true', f: 'false' }));

/** Database tools write NULL where there is no value. */
const orEmpty = (cell: string): string => (/^(NULL|null)$/.test(cell) ? '' : cell);

/** With no `t` anywhere, a column of `f` is as likely a sex or a grade. */
function columnsOfLetters(columns: readonly (readonly string[])[]): boolean[] {
  const fits = columns.map((cells) => cells.some(Boolean) && cells.every((cell) => !cell || LETTERS.has(cell)));
  return columns.some((cells, index) => fits[index] && cells.includes('t')) ? fits : [];
}

const IPV4 = /^\d+(\.\d+){3}$/;

/** The decimal marks with which a cell is a number. With both, as for 1,234, it is two different ones. */
const marksOf = (cell: string): Mark[] =>
  /[,.]/.test(cell) ? ([',', '.'] as const).filter((mark) => NUMBER_WITH[mark].test(cell)) : [];

/** The mark that these cells show, if they show one and only one. Points alone may be those of a version. */
function markShownBy(cells: readonly string[]): Mark | undefined {
  const shown = cells.map((cell) => [cell, marksOf(cell)] as const).filter(([, marks]) => marks.length === 1);
  const marks = new Set(
    shown.flatMap(([cell, [mark]]) => (mark && (mark === '.' || cell.includes(',')) ? [mark] : [])),
  );
  return marks.size === 1 ? [...marks][0] : undefined;
}

/** Gives a cell's plain spelling, or `null` for a number that the first rows leave open. */
export function spellerFor(first: readonly Row[], width: number): (cell: string, column: number) => string | null {
  const columns = Array.from({ length: width }, (_, index) => first.map(({ cells }) => orEmpty(cells[index] ?? '')));
  // Commas and points outside numbers make a column one of text, such as lists or addresses.
  const isNoNumber = (cell: string): boolean => /[,.]/.test(cell) && (marksOf(cell).length === 0 || IPV4.test(cell));
  const isText = columns.map((cells) => cells.some(isNoNumber));
  const ofFile = markShownBy(columns.filter((_, index) => !isText[index]).flat());
  const marks = columns.map(markShownBy);
  const isTruths = columns.map(holdsTruths);
  const isLetters = columnsOfLetters(columns);
  return (written, column) => {
    const cell = orEmpty(written);
    const truth = (isTruths[column] && truthOf(cell)) || (isLetters[column] && LETTERS.get(cell));
    if (truth) return truth;
    if (/^(true|false)$/i.test(cell)) return cell.toLowerCase();
    if (!isText[column] && GAPPED.test(cell)) return cell.replace(/[^\d.-]/g, '');
    const possible = isText[column] ? [] : marksOf(cell);
    const known = marks[column] ?? ofFile;
    const isPlain = !cell.includes(',') && (known !== ',' || !possible.includes(','));
    if (possible.length === 0 || isPlain) return cell;
    const mark = possible.length === 1 ? possible[0] : known;
    if (!mark) return null;
    return cell
      .split(mark)
      .map((part, index) => (index === 0 ? part.replace(/[^\d-]/g, '') : part))
      .join('.');
  };
}
