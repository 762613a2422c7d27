// Tells which checks no message that the prefilter admitted can fail, so that only the others need them.
import { QueryError } from '../../../clickhouse/errors.js';
import { ELEMENTS, keyOf, type Path, pathId } from '../../../model/path.js';
import { quoteName, quoteString } from '../../../sql/quote.js';
import { parseType } from '../../../sql/types.js';
import { perMessage } from '../../view/enclose.js';
import { takesValue } from '../../view/read-tree.js';
import type { Output, ViewReading } from '../../view/read-view.js';
import type { Read } from '../../view/reads.js';
import { stringOf } from '../../view/term.js';
import type { Document } from '../../view/value.js';
import type { Check } from '../loss/checks.js';
import { castCannotFail, isProven } from '../loss/proof.js';
import { batches } from '../probes.js';
import type { Admitted } from '../profile/profile.js';
import type { Scan } from '../scan.js';
import { shapesOf } from './read-shapes.js';
import { holds } from './shape.js';

/** A condition that has to hold where a path has each of these JSON texts. `undefined` leaves the path out. */
interface Trial {
  readonly check: Check;
  readonly sql: string;
  readonly path: Path;
  readonly values: readonly (string | undefined)[];
}

/** The JSON text that has each of these values at its path. A list gets one element. */
function jsonOf(entries: readonly (readonly [Path, string])[]): string {
  const whole = entries.find(([path]) => path.length === 0);
  if (whole) return whole[1];
  const segments = [...new Set(entries.map(([[segment = '']]) => segment))];
  const under = (segment: string): string =>
    jsonOf(entries.filter(([path]) => path[0] === segment).map(([path, value]) => [path.slice(1), value]));
  if (segments.includes(ELEMENTS)) return `[${under(ELEMENTS)}]`;
  return `{${segments.map((segment) => `${JSON.stringify(keyOf(segment))}:${under(segment)}`).join(',')}}`;
}

/** The checks whose trials hold on the server. Each made-up message has a value for every path, so one query tries them all. */
async function passing(scan: Scan, { column }: Document, trials: readonly Trial[]): Promise<Check[]> {
  const passed: Check[] = [];
  for (const batch of batches(scan, trials, ({ sql, path, values }) => sql + values.join(pathId(path)))) {
    const texts = Array.from({ length: Math.max(...batch.map(({ values }) => values.length)) }, (_, index) =>
      jsonOf(
        batch.flatMap(({ path, values }) => {
          const value = values[Math.min(index, values.length - 1)];
          return value === undefined ? [] : [[path, value] as const];
        }),
      ),
    );
    const madeUp = scan.instead(`(SELECT arrayJoin([${texts.map(quoteString).join(', ')}]) AS ${quoteName(column)})`);
    try {
      const [row] = await madeUp.rows<{ _drift_holds: number[] }>(
        madeUp.select(`minForEach([${batch.map(({ sql }) => `toUInt8(${sql})`).join(', ')}]) AS _drift_holds`),
      );
      passed.push(...batch.filter((_, index) => row?._drift_holds[index] === 1).map(({ check }) => check));
    } catch (error) {
      // A witness that throws proves nothing, and the replay then takes every message.
      if (!(error instanceof QueryError)) throw error;
    }
  }
  return passed;
}

const pathOf = ({ field }: Read): Path => field.origins[0]?.path ?? [];

/** The check must see each witness, and find it kept. */
function witnessTrial(check: Check, read: Read, admitted: Admitted): Trial[] {
  const [path, own] = [pathOf(read), shapesOf(read)];
  const shapes = admitted.shapes.get(pathId(path));
  if (own.length === 0 || !shapes?.every((shape) => own.some((one) => holds(one, shape)))) return [];
  const isSeen = perMessage(`${read.field.raws[0]} != ''`, read.enclosures);
  const values = shapes.flatMap(({ witnesses }) => witnesses);
  return [{ check, path, sql: `${isSeen} AND (${check.sql}) = 0`, values: values.length > 0 ? values : ['null'] }];
}

/** An extraction straight into its column throws on nothing but a number that is too large for a Decimal. */
const isExtractedAsStored = ({ value, column }: Output): boolean =>
  value.kind === 'field' && value.isBare && column !== undefined && castCannotFail(value.type, parseType(column.type));

/** Whether the output is one read, and can throw on no other value of the message. */
function isOneRead({ stored, enclosures }: Output, read: Read): boolean {
  const [{ extraction, path, extracted } = { path: [], extracted: [] }] = read.field.origins;
  const hasOtherDecimals = path.length > extracted.length && stringOf(extraction?.args.at(-1))?.includes('Decimal');
  return enclosures.length === 0 && read.value === stored && shapesOf(read).length > 0 && !hasOtherDecimals;
}

/** The checks that give 0 for every admitted message, and throw on none. */
export async function settledChecks(
  scan: Scan,
  reading: ViewReading,
  checks: readonly Check[],
  document: Document,
  admitted: Admitted,
): Promise<Set<Check>> {
  const isOfDocument = ({ field }: Read): boolean => field.origins.every((one) => one.document.sql === document.sql);
  const isBounded = (read: Read): boolean => isOfDocument(read) && isProven(read, () => admitted.bounds);
  const onReads = checks.flatMap((check) =>
    check.kind === 'loss' && check.read && isOfDocument(check.read) ? [[check, check.read] as const] : [],
  );
  const settled = new Set<Check>(onReads.flatMap(([check, read]) => (isBounded(read) ? check : [])));
  const witnessed = onReads.flatMap(([check, read]) => (settled.has(check) ? [] : witnessTrial(check, read, admitted)));
  for (const check of await passing(scan, document, witnessed)) settled.add(check);

  const isKept = (read: Read): boolean =>
    isBounded(read) || onReads.some(([check, own]) => own === read && settled.has(check));
  const onBlanks: Trial[] = [];
  for (const check of checks.filter(({ kind }) => kind === 'evaluation')) {
    const reads = reading.reads.filter((read) => read.column === check.output.name && takesValue(read));
    const [read, other] = reads;
    if (!read || !reads.every(isKept)) continue;
    if (isExtractedAsStored(check.output) && check.output.enclosures.length === 0) settled.add(check);
    else if (other || !isOneRead(check.output, read)) continue;
    else if (admitted.filled.has(pathId(pathOf(read)))) settled.add(check);
    else onBlanks.push({ check, path: pathOf(read), sql: `(${check.sql}) = 0`, values: [undefined, 'null'] });
  }
  for (const check of await passing(scan, document, onBlanks)) settled.add(check);
  return settled;
}
