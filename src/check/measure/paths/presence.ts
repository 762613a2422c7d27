// Counts, for each path that a column reads, the messages that lack it.

import { isDataError } from '../../../clickhouse/errors.js';
import { ANY_KEY, isWildcard, type Path, samePath } from '../../../model/path.js';
import { type Kind, nodeAt, readableMessages, tallyOf, valuesOf } from '../../../model/profile.js';
import { countOf, NO_MESSAGES, subtractTally, type Tally } from '../../../model/tally.js';
import { perMessage } from '../../view/enclose.js';
import { type Expectation, expectationsOf } from '../../view/expectations.js';
import type { Read } from '../../view/reads.js';
import type { Profiled } from '../document.js';
import { droppedIn, type Gaps } from '../drops.js';
import { hasValueAt } from '../json-sql.js';
import { BLANK, FILLED } from '../loss/blanks.js';
import { searchOutcome } from '../loss/lookups.js';
import { ask } from '../probes.js';
import type { Scan } from '../scan.js';
import type { Reader } from './unread.js';

/** A path that a column reads. Under a list or a map, a message lacks it where any one element does. */
export interface Presence extends Expectation, Gaps {
  /** False where `missing` is reckoned from the number of elements that lack it. */
  readonly isExact: boolean;
  /** SQL that answers `FILLED` or `BLANK` for a message that could have it. */
  readonly sql: string;
  /** Where it seems to have dropped: those of `missing` whose kind never had it, or that only leave out a zero. */
  readonly excused?: Tally;
}

/** With `isOpen`, the profile cannot count the messages that lack the path, and a query has to. */
interface Reckoning {
  readonly presence: Presence;
  readonly isOpen?: boolean;
}

export const isValue = (kind: Kind): boolean => kind !== 'null';

/** A count for each slice that is no higher than that of `most`. */
const cappedBy = (tally: Tally, most: Tally): Tally => subtractTally(tally, subtractTally(tally, most));

/** SQL for whether the one element that a read picks, by its index or its key, lacks the value. */
function lackedByPicked({ field, enclosures }: Read): string | undefined {
  const [[raw], [origin, other]] = [field.raws, field.origins];
  if (!raw || other || !origin?.isIndexed || origin.positional || !origin.extraction) return undefined;
  const [, isInVain] = searchOutcome(origin.extraction) ?? [];
  const isGuarded = field.conditions.some(({ kind }) => kind !== 'constant' && !(isInVain && kind === 'lambda'));
  if (isGuarded) return undefined;
  // A search that finds nothing is counted with the blank columns.
  return perMessage(`${raw} IN ('', 'null')${isInVain ? ` AND NOT (${isInVain})` : ''}`, enclosures);
}

function reckon(expectation: Expectation, { document, tree, profile: { root } }: Profiled, always: Path[]): Reckoning {
  const { paths, read } = expectation;
  const [path] = paths;
  const holder = path.findLastIndex(isWildcard) + 1;
  const elements = holder > 0 ? nodeAt(root, path.slice(0, holder)) : undefined;
  const expected = holder === 0 ? readableMessages(root) : elements ? tallyOf(elements) : NO_MESSAGES;
  const nodes = paths.flatMap((one) => nodeAt(root, one) ?? []);
  const [commonest, second] = nodes
    .map((node) => tallyOf(node, isValue))
    .sort((left, right) => countOf(right) - countOf(left));
  const missing = subtractTally(expected, commonest ?? NO_MESSAGES);
  const hasAny = (some: readonly Path[]): string => some.map((one) => hasValueAt(document.sql, one, tree)).join(' OR ');
  const isReadable = tree.isEmbedded ? '1' : `JSONType(${document.sql}) IN ('Object', 'Array')`;
  const [raw] = read.field.raws;
  // A null under a map's key says what leaving that key out would, and keys come and go.
  const isOfEach =
    holder > 0 &&
    path.at(-1) !== ANY_KEY &&
    raw !== undefined &&
    paths.length === 1 &&
    !read.field.origins.some(({ isIndexed }) => isIndexed);
  const inPicked = holder > 0 && paths.length === 1 ? lackedByPicked(read) : undefined;
  const lacks = isOfEach
    ? perMessage(`${raw} IN ('', 'null')`, read.enclosures)
    : (inPicked ?? `NOT (${hasAny(paths)})`);
  const sql = `if(${holder > 0 ? hasAny([path.slice(0, holder)]) : isReadable}, if(${lacks}, ${BLANK}, ${FILLED}), 0)`;
  const presence = { ...expectation, expected, missing, sql, isExact: holder === 0 };
  // The profile counts each path by itself, so only a query can count fallbacks together.
  if (second && countOf(missing) > 0) return { presence, isOpen: true };

  const [node] = nodes;
  // Nor does it know which element has it, or at what time the first message lacked it.
  if (node && (inPicked || (holder === 0 && countOf(droppedIn(presence)) > 0))) return { presence, isOpen: true };
  if (!elements || !node || !isOfEach) return { presence };
  const gaps = subtractTally(valuesOf(elements), valuesOf(node, isValue));
  const reckoned = { ...presence, missing: cappedBy(gaps, expected), isExact: countOf(gaps) === 0 };
  // An optional key costs no query. Only one that seems to have dropped is counted again, message by message.
  const isSuspect =
    always.some((one) => samePath(one, path)) ||
    countOf(droppedIn({ expected: valuesOf(elements), missing: gaps })) > 0;
  return { presence: reckoned, isOpen: isSuspect && !reckoned.isExact };
}

async function countMissing(scan: Scan, presences: readonly Presence[]): Promise<Map<Presence, Tally>> {
  try {
    const answered = await ask(scan, presences);
    return new Map(answered.map(([presence, answers]) => [presence, answers.get(BLANK) ?? NO_MESSAGES]));
  } catch (error) {
    // A list whose expression throws cannot be walked. The replay reports that, and the reckoning stands.
    if (isDataError(error)) return new Map();
    throw error;
  }
}

export async function measurePresences(scan: Scan, profiled: Profiled, own: Reader): Promise<Presence[]> {
  const always = own.review.baseline?.always.map(({ path }) => path) ?? [];
  const reckonings = expectationsOf(own.reading.reads)
    .filter(({ document }) => document === profiled.document)
    .map((expectation) => reckon(expectation, profiled, always));
  const counted = await countMissing(
    scan,
    reckonings.flatMap(({ presence, isOpen }) => (isOpen ? presence : [])),
  );
  return reckonings.map(({ presence }) => {
    const missing = counted.get(presence);
    return missing ? { ...presence, missing, isExact: true } : presence;
  });
}
