import type { Measurement } from '../check/measure/evidence.js';
import { exampleRows } from '../check/measure/examples.js';
import { typesOf } from '../check/measure/loss/output-types.js';
import type { Detail } from '../check/measure/profile/profiler.js';
import type { Scan } from '../check/measure/scan.js';
import { judge } from '../check/rules/judge.js';
import type { Inspection } from '../check/run/inspect.js';
import { inspectEdited, inspectFlow, invocationFor, withinTimeout } from '../check/run/inspect.js';
import type { Run } from '../check/run/run.js';
import { ConnectionError, QueryError } from '../clickhouse/errors.js';
import { type Change, changeBetween, isEmpty, type LeftToPerson } from '../model/change.js';
import { DriftError, Uninspected } from '../model/error.js';
import { subjectOf } from '../model/finding.js';
import type { Flow } from '../model/flow.js';
import { nodeAt } from '../model/profile.js';
import { formatRemedy } from '../model/remedy.js';
import { quoteString } from '../sql/quote.js';
import { formatType, type SqlType } from '../sql/types.js';
import { choosePatches, followersOf, type Veto } from './choose-patches.js';
import { parsedFormatOf, schemaCautions } from './fixes/declared.js';
import { lossFixes } from './fixes/losses.js';
import { newFieldFixes } from './fixes/new-fields.js';
import type { Fix } from './fixes/patch.js';
import { renameFixes } from './fixes/rename.js';
import type { Requests } from './fixes/requests.js';
import { retypeFixes } from './fixes/retype.js';
import { withSchemaPaths } from './fixes/schema-paths.js';
import { throwFixes } from './fixes/throws.js';
import { typedTableFixes } from './fixes/typed-table.js';
import { unstoredFixes } from './fixes/unstored.js';

export interface Proposal {
  readonly change: Change | null;
  readonly left: readonly LeftToPerson[];
  /** A few rows of the source, as JSONEachRow lines. */
  readonly examples: readonly string[];
  /** The requests that are about this flow, by their `option`. */
  readonly met: readonly string[];
}

/** Turns one sort of finding or request into fixes, each with the patches to try. */
type Fixer = (inspection: Inspection) => Fix[] | Promise<Fix[]>;

/** What the fixers have made of a flow. */
interface Mending {
  readonly edited: Flow;
  readonly done: readonly Fix[];
  readonly left: readonly LeftToPerson[];
}

async function fixUnstored({ evidence, scan }: Measurement): Promise<Fix[]> {
  const outputs = evidence.reading.outputs.filter(({ column, term }) => !column && term.isReplayable);
  const types = await typesOf(
    scan,
    outputs.map(({ term, enclosures }) => ({ sql: term.sql, enclosures })),
  );
  return unstoredFixes(
    evidence,
    new Map(outputs.flatMap((output, index) => (types[index] ? [[output, types[index]]] : []))),
  );
}

/** Types as the server spells them, so that `BIGINT` is an integer and a typo is named. */
async function withServerTypes(requests: Requests, scan: Scan): Promise<Requests> {
  const spell = async <Request extends { option: string; type: SqlType | null }>(
    request: Request,
  ): Promise<Request> => {
    if (!request.type) return request;
    try {
      const [type] = await typesOf(scan, [
        { sql: `defaultValueOfTypeName(${quoteString(formatType(request.type))})`, enclosures: [] },
      ]);
      return { ...request, type };
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      throw new DriftError(`${request.option}: ClickHouse does not take that type: ${error.message}`);
    }
  };
  return {
    ...requests,
    add: await Promise.all(requests.add.map(spell)),
    retype: await Promise.all(requests.retype.map(spell)),
  };
}

/**
 * An output has two turns, since a value that now survives its extraction may still not fit its column. A default waits
 * for the columns that it is made from: it mostly comes right with them, and its own patch would edit their extraction.
 */
function* lossFixers(isLeft: (fix: Fix) => boolean): Generator<Fixer> {
  const turns: string[] = [];
  let due: Fix[] = [];
  const hasTurn = (fix: Fix): boolean => !isLeft(fix) && turns.filter((output) => output === fix.output).length < 2;
  do {
    yield ({ evidence, schema }) => {
      const open = lossFixes(evidence, schema?.evidence).filter(hasTurn);
      const waiting = followersOf(evidence, open);
      due = open.filter(({ output }) => !waiting.includes(output));
      turns.push(...new Set(due.map(({ output }) => output)));
      return due;
    };
  } while (due.length > 0);
}

/** The fixers, in the order to run them. `isLeft` says whether an earlier one has left a column to a person. */
function* fixersFor(requests: Requests, isLeft: (fix: Fix) => boolean): Generator<Fixer> {
  yield ({ evidence }) => retypeFixes(evidence, requests.retype);
  // Renames go one at a time, since two of them can edit one expression.
  for (const renaming of requests.rename) yield ({ evidence }) => renameFixes(evidence, [renaming]);
  yield fixUnstored;
  yield ({ evidence, schema }) => throwFixes(evidence, schema?.evidence);
  yield ({ evidence, schema }) => typedTableFixes(evidence, schema?.evidence);
  yield* lossFixers(isLeft);
  yield ({ evidence, schema }) => newFieldFixes(withSchemaPaths(evidence, schema?.evidence), requests);
}

/** The warnings and errors of the rules that have no fixer. */
function leftByRules(run: Run, { evidence, schema }: Inspection): LeftToPerson[] {
  return judge(invocationFor(run, evidence.flow), evidence, schema?.evidence)
    .filter(({ rule, finding }) => !rule.hasFixer && finding.severity !== 'info')
    .map(({ finding }) => {
      const { rule, message, detail, fix } = finding;
      const remedy = fix ? ` ${fix.kind === 'command' ? 'If that is right: ' : ''}${formatRemedy(fix)}` : '';
      const subject = subjectOf(finding);
      return {
        subject: subject || rule,
        reason: `${[message, detail].filter(Boolean).join(': ')}${subject ? ` (${rule})` : ''}.${remedy}`,
      };
    });
}

/** `--add PATH=COLUMN` is the one request that infers a type for a path that the view may read already. */
const detailFor = ({ add }: Requests): Detail => (add.some(({ column, type }) => column && !type) ? 'all' : 'types');

/** Runs the fixers in turn. Each sees the flow as those before have left it, so that a second plan finds nothing more. */
async function runFixers(run: Run, first: Inspection, requests: Requests, veto: Veto): Promise<Mending> {
  const original = first.evidence.flow;
  let [inspection, edited] = [first, original];
  const done: Fix[] = [];
  const unfixed = new Map<string, string>();
  for (const fixer of fixersFor(requests, ({ subject }) => unfixed.has(subject))) {
    if (edited !== inspection.evidence.flow)
      inspection = await inspectEdited(run, inspection, edited, detailFor(requests));
    const choice = await choosePatches(original, inspection, await fixer(inspection), veto);
    for (const [{ subject, request }, reason] of choice.failed) {
      if (request) throw new DriftError(`${request} is refused: ${reason}.`);
      unfixed.set(subject, reason);
    }
    done.push(...choice.done);
    if (choice.done.length > 0) edited = choice.flow;
  }
  // A new column can mend others, since Avro fills Nested columns only once every field has one.
  if (unfixed.size > 0 && parsedFormatOf(edited) === 'Avro' && edited !== inspection.evidence.flow) {
    const losing = ({ evidence, schema }: Inspection): string[] =>
      lossFixes(evidence, schema?.evidence).map(({ subject }) => subject);
    const before = losing(inspection);
    inspection = await inspectEdited(run, inspection, edited, detailFor(requests));
    const after = losing(inspection);
    for (const subject of before) if (!after.includes(subject)) unfixed.delete(subject);
  }
  const left = [...unfixed].map(([subject, reason]) => ({ subject, reason }));
  return { edited, done, left: [...left, ...leftByRules(run, inspection)] };
}

/** What differs between the flow and its edited form, with the reasons; `null` where nothing does. */
function changeOf(flow: Flow, { edited, done }: Mending): Change | null {
  const reasons = new Map<string, string[]>();
  for (const { output, evidence } of done) reasons.set(output, [...(reasons.get(output) ?? []), evidence]);
  const evidenceFor = (column: string): string =>
    [...new Set(reasons.get(column) ?? [`the view reads ${column}`])].join('. ');
  const change = changeBetween(flow, edited, [...new Set(done.map((fix) => fix.evidence))], evidenceFor);
  const defaulted = done.filter(({ storesDefaults }) => storesDefaults).map(({ output }) => output);
  return isEmpty(change) ? null : { ...change, defaulted };
}

/** An `--add` is met by any flow whose messages have the path, even where the view reads it already. */
function requestsMet({ add }: Requests, { evidence, schema }: Inspection, done: readonly Fix[]): string[] {
  const seen = withSchemaPaths(evidence, schema?.evidence).documents.flatMap(({ profile }) =>
    add.filter(({ path }) => nodeAt(profile.root, path)),
  );
  return [...seen.map(({ option }) => option), ...done.flatMap(({ request }) => request ?? [])];
}

/** Works out what to change in one flow. Every type and expression in it has been tried on every inspected message. */
export function proposeChange(run: Run, flow: Flow, given: Requests, veto: Veto): Promise<Proposal> {
  return withinTimeout(run, async (signal) => {
    const first = await inspectFlow(run, flow, signal, { detail: detailFor(given) }).catch((error: unknown) => {
      throw error instanceof DriftError && !(error instanceof ConnectionError) ? new Uninspected(error.message) : error;
    });
    const requests = await withServerTypes(given, first.scan);
    const mending = await runFixers(run, first, requests, veto);
    const change = changeOf(flow, mending);
    const cautions = schemaCautions(withSchemaPaths(first.evidence, first.schema?.evidence), mending.edited);
    return {
      change: change && { ...change, cautions },
      left: mending.left,
      examples: change ? await exampleRows(first, new Set(mending.done.map(({ output }) => output))) : [],
      met: requestsMet(requests, first, mending.done),
    };
  });
}

/** Refuses a request that none of the flows could take. */
export function requireAllMet({ add, rename, retype }: Requests, proposals: readonly Pick<Proposal, 'met'>[]): void {
  const met = new Set(proposals.flatMap((proposal) => proposal.met));
  const unmet = [
    ...add.map(({ option }) => [
      option,
      'no inspected message has that path. Widen --since, or give --sample or --schema',
    ]),
    ...rename.map(({ option }) => [option, 'no view reads the old path']),
    ...retype.map(({ option }) => [option, 'no target has that column']),
  ].find(([option = '']) => !met.has(option));
  if (unmet) throw new DriftError(`${unmet[0]} is refused: ${unmet[1]}.`);
}
