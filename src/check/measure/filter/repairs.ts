// A message that the view leaves out, and would take if it were written a little differently, is one that the view
// wants. That needs no history, so it holds for a sample and for a change that is older than the window.
import { keyOf, type Path } from '../../../model/path.js';
import { quoteString } from '../../../sql/quote.js';
import type { Tests } from './tests.js';

/** Why messages that the view used to take give no row. */
export type FilterCause =
  | 'encoded-twice'
  | 'unreadable'
  | 'spacing'
  | 'renamed'
  | 'missing'
  | 'retyped'
  | 'respelled'
  | 'rescaled'
  | 'replaced'
  | 'unmatched';

export interface Repair {
  readonly cause: FilterCause;
  readonly path?: Path | undefined;
  /** The column of the source that it mends; by default the message. */
  readonly column?: string;
  /** SQL for a quick test of whether the text may need it. */
  readonly applies: (text: string) => string;
  readonly apply: (text: string) => string;
}

const MOST_REPAIRS = 40;
const SEPARATOR = '[-_. :/]*';
/** The quote that ends a string, which has a backslash before it in JSON that lies inside a string. */
const CLOSING = String.raw`\\?"`;

/** A pattern for the word in any case and with any separators. Short words and numbers mean too many things. */
function looseSpelling(word: string): string | undefined {
  const characters = word.match(/[\p{L}\p{N}]/gu) ?? [];
  const isPlain = /^[\p{L}\p{N}_. :/-]+$/u.test(word) && /\p{L}/u.test(word);
  return isPlain && characters.length >= 2 ? `(?i)${SEPARATOR}${characters.join(SEPARATOR)}${SEPARATOR}` : undefined;
}

const folded = (word: string): string => word.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');

function replacing(pattern: string, replacement: string): Pick<Repair, 'applies' | 'apply'> {
  return {
    applies: (text) => `match(${text}, ${quoteString(pattern)})`,
    apply: (text) => `replaceRegexpAll(${text}, ${quoteString(pattern)}, ${quoteString(replacement)})`,
  };
}

const DECODE: Repair = {
  cause: 'encoded-twice',
  applies: (text) => `startsWith(${text}, '"')`,
  apply: (text) =>
    `arrayMap(_drift_t -> if(startsWith(_drift_t, '"'), JSONExtractString(_drift_t), _drift_t), [${text}])[1]`,
};

function pathRepairs({ path, families }: Tests['paths'][number]): Repair[] {
  const key = keyOf(path.at(-1) ?? '');
  const loose = looseSpelling(key);
  if (!loose) return [];
  const member = String.raw`"${key.replaceAll('.', '\\.')}"\s*:\s*`;
  const repairs: Repair[] = [
    { cause: 'renamed', path, ...replacing(String.raw`"${loose}(${CLOSING}\s*:)`, `"${key}\\1`) },
  ];
  if (families.some((family) => ['integer', 'float', 'decimal'].includes(family))) {
    // As in "12,50", "$12.50", "12 kg" and "u-12".
    const number = String.raw`"(?:\pL{1,4}[-_ ]?|\p{Sc} ?)?(-?)0*(\d+)(?:[.,](\d+))?[\d.,' ]*[\pL\p{Sc}%]{0,4}"`;
    repairs.push({ cause: 'retyped', path, ...replacing(member + number, `"${key}":\\1\\2.\\30`) });
  }
  if (families.includes('bool'))
    repairs.push({ cause: 'retyped', path, ...replacing(`${member}"(?i:true|yes|1)"`, `"${key}":true`) });
  return repairs;
}

function labelRepairs({ subject, values, path }: Tests['labels'][number], named: readonly string[]): Repair[] {
  return values.flatMap((value): Repair[] => {
    const loose = looseSpelling(value);
    // Where a view names another spelling too, the two are different kinds.
    if (!loose || named.some((other) => other !== value && folded(other) === folded(value))) return [];
    if (subject.kind === 'column' && !path)
      return [{ cause: 'respelled', column: subject.name, ...replacing(`^${loose}$`, value) }];
    return [{ cause: 'respelled', path, ...replacing(`"${loose}(${CLOSING})`, `"${value}\\1`) }];
  });
}

/** The repairs to try, in the order to apply them. `named` are the constants that any view of the source compares with. */
export function repairsFor({ paths, labels, terms }: Tests, named: readonly string[]): Repair[] {
  const searchesText = terms.some(({ sql }) => /simpleJSON|visitParam|\bI?LIKE\b|\b(position|match)\w*\(/i.test(sql));
  const spacing: Repair[] = searchesText ? [{ cause: 'spacing', ...replacing(String.raw`"\s*:\s+`, '":') }] : [];
  const ofLabels = labels.flatMap((label) => labelRepairs(label, named));
  return [DECODE, ...paths.flatMap(pathRepairs), ...ofLabels, ...spacing].slice(0, MOST_REPAIRS);
}
