// What a view's filter, joins and ARRAY JOINs look at, as they decide whether a message gives rows.
import { isWildcard, type Path, pathId } from '../../../model/path.js';
import { type Family, familyOf } from '../../../sql/types.js';
import { isExtraction } from '../../view/extraction.js';
import type { ViewReading } from '../../view/read-view.js';
import { type CallTerm, callsIn, effective, type Term } from '../../view/term.js';
import { chainOf, type Document, type Origin } from '../../view/value.js';
import { ruledOutBy, setsBound } from './bounds.js';

export interface TestedPath {
  readonly path: Path;
  /** What the view takes the value for. */
  readonly families: readonly Family[];
}

/** An expression that the view compares with constants, as in `kind = 'sale'`. */
export interface Label {
  readonly subject: Term;
  readonly values: readonly string[];
  /** The path that it is read from, where there is one. */
  readonly path: Path | undefined;
}

export interface Tests {
  readonly terms: readonly Term[];
  /** Outermost first. */
  readonly paths: readonly TestedPath[];
  readonly labels: readonly Label[];
  /** SQL for whether a bound or an exclusion leaves the message out. */
  readonly ruledOut: string;
  /** The paths at which an epoch in another unit would pass for a value beyond a bound. */
  readonly epochs: readonly Path[];
  /** A join is there to leave messages out: it is an ANTI JOIN, or the filter tests the other table's columns. */
  readonly joinExcludes: boolean;
}

const MOST_PATHS = 12;
const COMPARES = /^(equals|notEquals|in|notIn|has)$/;

export const canLeaveOut = ({ filter, branches, joinsTables }: ViewReading): boolean =>
  filter !== null || joinsTables || branches.some(({ joins }) => joins.some(({ isLeft }) => !isLeft));

/** The labels that have one value a message, as against one an element. */
export const wholeLabels = (labels: readonly Label[]): Label[] =>
  labels.filter(({ subject }) => subject.variables.size === 0);

function decidingTerms({ branches }: ViewReading): Term[] {
  return branches.flatMap(({ filters, joins, otherTerms, joinsTables }) => [
    ...joins.flatMap(({ variables, isLeft }) => (isLeft ? [] : variables.flatMap(({ array }) => array ?? []))),
    ...filters,
    ...(joinsTables ? otherTerms : []),
  ]);
}

function constantsIn(term: Term): string[] | undefined {
  const members = term.kind === 'call' && /^(tuple|array)$/.test(term.name) ? term.args.map(effective) : [term];
  const values = members.flatMap((one) => (one.kind === 'constant' && one.type !== 'other' ? [one.value] : []));
  return values.length === members.length ? values : undefined;
}

function comparisonIn(call: CallTerm): Omit<Label, 'path'>[] {
  if (!COMPARES.test(call.name)) return [];
  const args = call.args.map(effective);
  const subject = args.find((arg) => arg.columns.size > 0);
  // A test for a blank says nothing of which values are wanted.
  const values = args.flatMap((arg) => constantsIn(arg) ?? []).filter((value) => !/^0?$/.test(value));
  return subject?.isReplayable && values.length > 0 ? [{ subject, values }] : [];
}

/** Every comparison with constants, for each subject. */
export function comparisonsOf(reading: ViewReading): Omit<Label, 'path'>[] {
  const found = new Map<string, Omit<Label, 'path'>>();
  for (const { subject, values } of decidingTerms(reading).flatMap(callsIn).flatMap(comparisonIn))
    found.set(subject.sql, { subject, values: [...(found.get(subject.sql)?.values ?? []), ...values] });
  return [...found.values()];
}

/** Whether one of the terms takes the value at this origin, by itself or through a column of the source. */
function takenBy(terms: readonly Term[]): (origin: Origin) => boolean {
  const extractions = new Set(terms.flatMap(callsIn).flatMap((call) => (isExtraction(call) ? call.sql : [])));
  const columns = new Set(terms.flatMap((term) => [...term.columns]));
  return (origin) =>
    extractions.has(origin.extraction?.sql ?? '') ||
    chainOf(origin).some(({ kafkaColumn, extraction }) =>
      columns.has(kafkaColumn ?? extraction?.site?.script.column ?? ''),
    ) ||
    (!origin.extraction && !origin.kafkaColumn && columns.has(origin.document.column));
}

function pathsOf(reading: ViewReading, document: Document, terms: readonly Term[]): TestedPath[] {
  const isTaken = takenBy(terms);
  const found = new Map<string, TestedPath>();
  for (const { field } of reading.reads.filter(({ column }) => column === null)) {
    for (const { path } of field.origins.filter((origin) => origin.document.sql === document.sql && isTaken(origin))) {
      const families = [...(found.get(pathId(path))?.families ?? []), familyOf(field.type)];
      if (!isWildcard(path.at(-1) ?? '') && path.length > 0) found.set(pathId(path), { path, families });
    }
  }
  return [...found.values()].sort((left, right) => left.path.length - right.path.length).slice(0, MOST_PATHS);
}

export function testsOf(reading: ViewReading, document: Document, select: string): Tests {
  const terms = decidingTerms(reading);
  const labels = comparisonsOf(reading).map((label) => ({
    ...label,
    path: pathsOf(reading, document, [label.subject]).at(-1)?.path,
  }));
  const paths = pathsOf(reading, document, terms);
  const epochs = setsBound(reading.branches) ? paths.map(({ path }) => path) : [];
  const testsOtherTable = reading.branches.some(({ filters }) => filters.some(({ isReplayable }) => !isReplayable));
  const joinExcludes = testsOtherTable || /\bANTI (LEFT )?JOIN\b/i.test(select);
  return { terms, paths, labels, ruledOut: ruledOutBy(reading.branches), epochs, joinExcludes };
}
