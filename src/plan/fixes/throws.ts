import type { Evidence } from '../../check/measure/evidence.js';
import { openObservations } from '../../check/rules/judge.js';
import { viewThrows } from '../../check/rules/view-throws.js';
import type { Output, ViewReading } from '../../check/view/read-view.js';
import { callsIn, effective, type Site } from '../../check/view/term.js';
import { keeperOf } from '../../model/flow.js';
import { quoteString } from '../../sql/quote.js';
import {
  familyOf,
  formatType,
  isNullable,
  isNumeric,
  lacksZeroMember,
  parseType,
  type SqlType,
} from '../../sql/types.js';
import { widenings } from '../infer/widen.js';
import { describeObservation } from './evidence.js';
import { withoutRepeats } from './fallbacks.js';
import { isText, lenientCalls } from './lenient.js';
import { type Fix, type Operation, type Patch, surround } from './patch.js';
import { retypeColumn, rewrites } from './rewrite.js';

/** Where the output's whole expression is written. */
function siteOfItem({ name, term, isDefault }: Output, { branches }: ViewReading): Site | undefined {
  const own = effective(term);
  if (isDefault || branches.length > 1) return (own.kind === 'call' && own.site) || undefined;
  const script = callsIn(term).find(({ site }) => site)?.site?.script;
  const [level] =
    branches[0]?.levels.filter(({ outputs }) =>
      outputs.some((one) => one.name === name && one.item?.kind === 'alias'),
    ) ?? [];
  const item = level?.outputs.find((one) => one.name === name)?.item;
  return script && level && item?.kind === 'alias'
    ? { script, select: level.select, start: item.inner.start, end: item.inner.end }
    : undefined;
}

/** The ways to keep the cast into the column from throwing: on a NULL, and on anything. */
function finalCastGuards(
  output: Output,
  type: SqlType,
  reading: ViewReading,
): Record<'forNulls' | 'forAll', Operation[][]> {
  const site = siteOfItem(output, reading);
  if (!site || type.kind !== 'scalar') return { forNulls: [], forAll: [] };
  const name = quoteString(formatType({ ...type, lowCardinality: false }));
  const forNulls = surround(site, 'ifNull(', `, ${isNumeric(type) ? '0' : `defaultValueOfTypeName(${name})`})`);
  const forAll = surround(site, 'accurateCastOrDefault(', `, ${name})`);
  // An accurate cast would drop each number that it has to round.
  const rounds = isNumeric(type) && !isText(output.term);
  return { forNulls: type.nullable ? [] : [forNulls], forAll: rounds ? [] : [forAll] };
}

/** `whole` are the patches that may keep every value that throws today. `all` has also those that cannot. */
function mends(output: Output | undefined, reading: ViewReading): Record<'whole' | 'all', Patch[]> {
  if (!output?.column || output.isUnverified) return { whole: [], all: [] };
  const type = parseType(output.column.type);
  const lenient = lenientCalls(output.term, isNullable(type) ? 'Null' : 'Zero');
  const { forNulls, forAll } = finalCastGuards(output, type, reading);
  const guarded = [...forNulls, ...forAll].flatMap((guard) =>
    lenient.length > 0 ? [[...lenient, ...guard], guard] : [guard],
  );
  const stored = reading.reads.filter(({ column, role }) => column === output.name && role === 'stored');
  const direct = stored.flatMap((read) => {
    if (lacksZeroMember(read.type) && !isNullable(read.type)) return [];
    if (read.type.kind !== 'scalar' || familyOf(read.type) !== 'decimal') return rewrites(read, read.type);
    // JSONExtract and the cast into the column both throw on a number that overflows a Decimal.
    const [wide = read.type] = widenings(read.type, []);
    return rewrites(read, wide)
      .toReversed()
      .map((patch) => [...patch, ...retypeColumn(read, wide)]);
  });
  const asText = (type.kind === 'scalar' && familyOf(type) === 'enum' ? widenings(type, []) : []).map(
    (wider): Patch => [{ kind: 'retype', holder: { targetColumn: output.name }, change: () => wider }],
  );
  const tidy = (patches: readonly Patch[]): Patch[] =>
    patches.filter((patch) => patch.length > 0).map((patch) => withoutRepeats(patch, output.term));
  return { whole: tidy([...direct, ...asText, ...forNulls]), all: tidy([lenient, ...direct, ...asText, ...guarded]) };
}

export function throwFixes(evidence: Evidence, schema?: Evidence): Fix[] {
  const { flow, reading } = evidence;
  // The rows that a Kafka table rejects are mended by its columns, not in the view.
  return openObservations(viewThrows, { ...evidence, rejections: [] }, schema).map(({ thrown, ...seen }): Fix => {
    const byHand = seen.fix?.kind === 'advice' ? seen.fix.text : 'Give it conversions that cannot throw, by hand.';
    const { whole, all } = mends(seen.fix?.kind === 'command' ? thrown?.output : undefined, reading);
    const fix = {
      subject: thrown?.output.name ?? 'the filter',
      evidence: describeObservation(seen, evidence),
      output: thrown?.output.name ?? '',
      otherwise: `${seen.message}. ${byHand}`,
    };
    // A stalled consumer loses nothing. A default does, unless a table has the message for a later backfill.
    if (all.length > 0 && !keeperOf(flow)) {
      const otherwise = `${seen.message}. A mend would store a default in place of those values, and no table keeps the messages. Mend the producer, or choose a type that holds them with --retype`;
      return { ...fix, goal: 'holds', patches: whole, otherwise };
    }
    const lastResort: Fix = { ...fix, goal: 'runs', patches: all, storesDefaults: true };
    return { ...fix, goal: 'holds', patches: whole, lastResort };
  });
}
