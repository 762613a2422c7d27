// Decides what to ask of every message about each output, leaving out what the profile already proves.

import { CULPRITS } from '../../../messages/message-source.js';
import { findColumn, type Table } from '../../../model/table.js';
import { typedPathsOf } from '../../../sql/json-type.js';
import { quoteString } from '../../../sql/quote.js';
import { formatType, parseType, type SqlType } from '../../../sql/types.js';
import { heldType } from '../../view/conversion.js';
import { perMessage } from '../../view/enclose.js';
import { isInTypedPairs } from '../../view/extraction.js';
import { takesValue } from '../../view/read-tree.js';
import type { Output, ViewReading } from '../../view/read-view.js';
import type { Enclosure, Read } from '../../view/reads.js';
import { type CallTerm, effective, type Term } from '../../view/term.js';
import { cannotThrow } from '../../view/throwing.js';
import { isWholeMessage } from '../../view/value.js';
import type { Answers, Probe } from '../probes.js';
import type { Scan } from '../scan.js';
import { type BlankProbe, blankProbes } from './blanks.js';
import { type Conversion, conversionsIn, type Fault, faultsOf, rounds } from './computed.js';
import { kafkaColumnOf } from './dotted-columns.js';
import { beforeFinalCast, isUnmatched, lostInFinalCast } from './final-cast.js';
import { unequalLengths } from './nested.js';
import { type Enclosed, typesOf } from './output-types.js';
import { cutsTime, inputsOf, isHash, onlyThrough, partsOf, variablesOf } from './parts.js';
import { surplusProbes } from './picked-elements.js';
import { castCannotFail, isProven, type RootOf } from './proof.js';
import { holdsAnyKind, verdictOnRead } from './read-verdict.js';
import { withSmallTimes } from './small-times.js';
import { tornProbes } from './torn-json.js';
import { VERDICT } from './verdict.js';
import { type WordProbe, wordProbes } from './words.js';

/** A probe that gives a `VERDICT`. */
export interface LossProbe extends Probe {
  readonly output: Output;
  /** `null` where what the view reads is right, and goes wrong further on. */
  readonly read: Read | null;
  /** Where that is in a conversion: which one, of what, and how. */
  readonly step?: { readonly call: CallTerm | null; readonly input: Read | undefined; readonly fault: Fault };
  /** The reads that go into that conversion. */
  readonly inputs?: readonly Read[];
  /** For a read: the verdict inside its loops. */
  readonly ofOneValue?: string;
  /** All that it finds are counts of days, which are stored as times of 1970. */
  readonly isOfDayNumbers?: boolean;
}

export type Check =
  | (LossProbe & { readonly kind: 'loss' })
  | (BlankProbe & { readonly kind: 'blank' })
  | (WordProbe & { readonly kind: 'word' })
  /** `lengths` gives 1 where the lists of a Nested structure differ. `evaluation` is only there to throw. */
  | (Probe & { readonly kind: 'lengths' | 'evaluation'; readonly output: Output });

export type Answered = readonly (readonly [Check, Answers])[];

/** Checks that can be written once the type of an expression is known. */
interface Untyped extends Enclosed {
  readonly known?: string | undefined;
  readonly checks: (type: SqlType) => Check[];
}

/** The largest parts of an output that one source row is enough for. */
function replayableParts(term: Term): string[] {
  if (term.isReplayable) return term.kind === 'lambda' || cannotThrow(term) ? [] : [term.sql];
  const inner = effective(term);
  return inner.kind === 'call' ? inner.args.flatMap(replayableParts) : [];
}

export function evaluation(output: Output): Check[] {
  const parts = output.stored ? [output.stored] : replayableParts(output.term);
  // This is always 0, but has to be computed. ClickHouse would fold `ignore(…)` into a constant, and nothing would throw.
  const sql = perMessage(`empty([tuple(${parts.join(', ')})])`, output.enclosures);
  return parts.length > 0 ? [{ kind: 'evaluation', output, sql }] : [];
}

/**
 * A typed table's parser leaves a whole column blank where one part of it does not fit. On such a row each part is
 * converted by itself, so that the sound ones are not taken for lost.
 */
function verdictOnPart(read: Read, source: Table): string | null {
  const verdict = verdictOnRead(read);
  const { field, type, typePath, jsonPath } = read;
  const [column, [raw]] = [kafkaColumnOf(read), field.raws];
  const isPart = jsonPath ? typePath.length === 0 : typePath.length > 0;
  if (!verdict || !column || !raw || type.kind !== 'scalar' || !isPart) return verdict;
  // A typed path has the target's type here, and the source may give it a narrower one.
  const declared = typedPathsOf(parseType(findColumn(source, column)?.type ?? 'JSON'));
  const parsedAs = declared.find(({ name }) => name === jsonPath)?.type ?? field.type;
  const alone = verdictOnRead({ ...read, value: `JSONExtract(${raw}, ${quoteString(formatType(parsedAs))})` });
  return `if(has(${CULPRITS}, ${quoteString(column)}), ${alone}, ${verdict})`;
}

/** A read's loops. `JSONExtractKeysAndValues` drops a pair whose value does not fit, so it is put back as a default. */
function withDroppedPairs({ field, enclosures }: Read): readonly Enclosure[] {
  const pairs = field.origins[0]?.extraction;
  if (!pairs || !isInTypedPairs(field, 1)) return enclosures;
  const keys = `JSONExtractKeys(${pairs.args.slice(0, -1).map(({ sql }) => sql)})`;
  const all = `arrayMap(_drift_key -> (_drift_key, tupleElement(arrayFirst(_drift_kept -> _drift_kept.1 = _drift_key, ${pairs.sql}), 2)), ${keys})`;
  return enclosures.map((one) => {
    const walksPairs = 'each' in one && one.each.length === 2 && field.raws.includes(`${one.each[0]?.[0]}_raw`);
    return walksPairs ? { each: one.each.map(([name, array]) => [name, array.replaceAll(pairs.sql, () => all)]) } : one;
  });
}

/** The checks on the reads that the profile does not prove, and whether one of those cannot be judged at all. */
function readChecks(
  output: Output,
  reads: readonly Read[],
  scan: Scan,
  source: Table,
): { checks: Check[]; hasUnjudged: boolean } {
  const [inHash, inCutTime] = [onlyThrough(output, isHash), onlyThrough(output, cutsTime)];
  const judge = scan.messages.parsing ? verdictOnPart : verdictOnRead;
  const verdicts = reads.map((read) => {
    const { field, enclosures } = read;
    const isHashed = inHash(field.sql) || variablesOf(enclosures).some(inHash);
    const isScaled = field.isScaled || inCutTime(field.sql);
    const verdict = judge({ ...read, field: { ...field, isScaled } }, source);
    if (!isHashed) return { read, verdict, isHashed, isUnjudged: !verdict && !holdsAnyKind(read) };
    // A hash keeps no value, so all that can go wrong in it is that a whole field is read as a default.
    const isDefault = verdict && `${VERDICT.mismatched} * ((${verdict}) = ${VERDICT.mismatched})`;
    return { read, verdict: isInTypedPairs(field, 1) ? null : isDefault, isHashed, isUnjudged: false };
  });
  const checks = verdicts.flatMap(({ read, verdict, isHashed }): Check[] => {
    const example = exampleOf(read, read.enclosures);
    if (!verdict) return [];
    const sql = perMessage(isHashed ? verdict : withSmallTimes(verdict, read), withDroppedPairs(read));
    return [{ kind: 'loss', output, read, example, sql, ofOneValue: verdict }];
  });
  return { checks, hasUnjudged: verdicts.some(({ isUnjudged }) => isUnjudged) };
}

/** A value inside a loop has no one text to show. */
const exampleOf = (read: Read | undefined, enclosures: readonly Enclosure[]): string | undefined =>
  enclosures.some((enclosure) => 'each' in enclosure) ? undefined : read?.field.raws[0];

function conversionChecks(output: Output, conversion: Conversion, from: SqlType, reads: readonly Read[]): Check[] {
  const { call, operand, enclosures } = conversion;
  const inputs = inputsOf(operand, enclosures, reads);
  const example = inputs.length === 1 ? exampleOf(inputs[0], enclosures) : undefined;
  const isScaled = onlyThrough(output, cutsTime)(conversion.sql);
  const isRounded = onlyThrough(output, rounds)(conversion.sql);
  return faultsOf({ ...conversion, isScaled, isRounded }, from, inputs).map(([fault, sql]) => {
    return {
      kind: 'loss',
      output,
      read: null,
      step: { call, input: inputs[0], fault },
      inputs,
      example,
      sql: perMessage(sql, enclosures),
    };
  });
}

/** The cast into the column, of a value that is computed or carried over from the source. */
function finalCast(output: Output, source: Table, reads: readonly Read[]): Untyped[] {
  const { column, stored, term, enclosures, carries } = output;
  if (!column || !stored) return [];
  const type = heldType(parseType(column.type));
  const { term: operand, truncates } = beforeFinalCast(output);
  const checks = (from: SqlType): Check[] => {
    const lost = lostInFinalCast(output, from);
    const isConverted = type.kind === 'scalar' && !truncates && !castCannotFail(from, type);
    return [
      ...(lost ? [{ kind: 'loss', output, read: null, sql: perMessage(lost, enclosures) } as const] : []),
      ...(isConverted
        ? conversionChecks(output, { call: null, sql: stored, operand, type, enclosures }, from, reads)
        : []),
      ...(cannotThrow(term) && castCannotFail(from, parseType(column.type)) ? [] : evaluation(output)),
    ];
  };
  return [{ sql: operand.sql, enclosures, checks, known: carries ? findColumn(source, carries)?.type : undefined }];
}

export interface Questions {
  readonly checks: readonly Check[];
  /** The outputs that take a value which nothing compares with the message. */
  readonly unjudged: readonly Output[];
}

export async function questionsFor(
  scan: Scan,
  source: Table,
  reading: ViewReading,
  outputs: readonly Output[],
  rootOf: RootOf,
): Promise<Questions> {
  const checks: Check[] = [];
  const untyped: Untyped[] = [];
  const unjudged: Output[] = [];
  const readsByOutput = new Map<string | null, Read[]>();
  for (const read of reading.reads) readsByOutput.set(read.column, [...(readsByOutput.get(read.column) ?? []), read]);
  for (const output of outputs) {
    const { column, value, term } = output;
    const own = (readsByOutput.get(output.name) ?? []).filter(({ enclosures }) =>
      output.enclosures.every((one, index) => one === enclosures[index]),
    );
    const reads = own.filter(takesValue);
    const unproven = reads.filter((read) => !isProven(read, rootOf));
    if (term.columns.size === 0) continue;
    if (column) {
      const judged = readChecks(output, unproven, scan, source);
      checks.push(...judged.checks);
      // What an aggregate or another table makes of a value takes more than one message to know.
      if (judged.hasUnjudged || (!output.stored && reads.length > 0)) unjudged.push(output);

      // The sandbox has only empty copies of dictionaries and other tables.
      const parts = partsOf(output, own).filter(({ call }) => call.isDeterministic || scan.messages.hasStoredRows);
      // A sample has no key or headers, so what is made from those is blank there.
      const isKnown = [...term.columns].every((name) => scan.messages.knownColumns?.has(name) ?? true);
      const blanks = isKnown && (reads.length > 0 || output.isUnverified) ? blankProbes(output, parts, own) : [];
      blanks.push(...tornProbes(output, parts, reads, rootOf), ...surplusProbes(output, reads, reading.reads));
      checks.push(...blanks.map((probe) => ({ ...probe, kind: 'blank' }) as const));
      checks.push(...wordProbes(output, parts, own).map((probe) => ({ ...probe, kind: 'word' }) as const));
      for (const conversion of conversionsIn(parts)) {
        const { operand, enclosures } = conversion;
        untyped.push({
          sql: operand.sql,
          enclosures,
          checks: (from) => conversionChecks(output, conversion, from, reads),
        });
      }
      const lengths = unequalLengths(output, reading.outputs);
      if (lengths) checks.push({ kind: 'lengths', output, sql: lengths });
    }

    const isSafe =
      value.kind === 'field' &&
      value.isBare &&
      reads.length > 0 &&
      unproven.length === 0 &&
      reads.every(
        ({ role, field, type }) => type.kind !== 'scalar' || (role === 'stored' && castCannotFail(field.type, type)),
      );
    if (isSafe) continue;
    const isCarried = output.carries !== null && (value.kind !== 'field' || isWholeMessage(value));
    const cast = isCarried || isUnmatched(value) ? finalCast(output, source, reads) : [];
    untyped.push(...cast);
    if (cast.length === 0) checks.push(...evaluation(output));
  }
  const unknown = untyped.filter(({ known }) => !known);
  const types = await typesOf(scan, unknown);
  for (const one of untyped) {
    const type = one.known ? parseType(one.known) : types[unknown.indexOf(one)];
    if (type) checks.push(...one.checks(type));
  }
  return { checks, unjudged };
}
