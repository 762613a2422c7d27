// Finds rows that the target stores and then removes, because a value that decides their fate was not in the message.
import { QueryError } from '../../../clickhouse/errors.js';
import { withoutReplication } from '../../../model/engine.js';
import type { Flow } from '../../../model/flow.js';
import { type Column, findColumn, fullName, type Table } from '../../../model/table.js';
import { countOf, type Tally } from '../../../model/tally.js';
import { keyParts } from '../../../sql/definition.js';
import { perRow } from '../../view/enclose.js';
import type { Output } from '../../view/read-view.js';
import type { Evidence } from '../evidence.js';
import type { History } from '../history.js';
import { ask } from '../probes.js';
import type { Scan } from '../scan.js';
import { type BranchRows, rowKeyOf, type Suspect, suspectsIn } from './blank-columns.js';
import { outputsByBranch, overSource } from './over-source.js';
import { measureRoundedKey, type RoundedKey } from './rounded-keys.js';
import { columnTtls, hasPassed } from './ttl.js';
import { inCoarserUnits, unitSuspects } from './version-units.js';
import { countZeroKeys, summedColumns, zeroSuspects } from './zero-sums.js';

export interface DroppedRows extends Pick<Suspect, 'cause' | 'column' | 'path'> {
  /** The messages that leave it blank. */
  readonly tally: Tally;
  /** Some of those may keep their rows. */
  readonly isEstimate: boolean;
  /** Where nothing tells the rows that merge at the blank from updates: how many are merged away. It is no finding. */
  readonly inDoubt?: number;
}

/** Rows with a blank in their key are swallowed where they meet this many times as often as the others. */
const CROWDING = 5;
/** A part of a key that tells more rows apart than this, where the rest is the same, is an id and no mere variant. */
const MOST_VARIANTS = 10;
/** With nothing to compare with, up to so many different messages a key pass for updates. */
const MOST_UPDATES = 10;

/** A deadline that has passed when the message arrives is no old age. */
function ttlSuspects(branch: BranchRows): Suspect[] {
  const { storage, loadTime } = branch;
  const rules = [
    ...(storage.definition.engine?.ttl ?? []).flatMap((rule) =>
      rule.action === 'keep' ? [] : { ...rule, cause: 'ttl' as const },
    ),
    ...[...columnTtls(storage).values()].map((deadline) => ({ deadline, where: null, cause: 'column-ttl' as const })),
  ];
  return rules.flatMap(({ deadline, where, cause }) => {
    const [time, applies] = [overSource(deadline, branch), overSource(where ?? '1', branch)];
    return time && applies
      ? suspectsIn(deadline, cause, branch, `${hasPassed(time, `${loadTime} + 1`)} AND (${applies})`)
      : [];
  });
}

/** How the engine makes one row of those with the same key; `null` where it keeps them all. */
export function mergingOf({ definition: { engine } }: Table): { kind: string; args: string[] } | null {
  const local = engine && withoutReplication(engine);
  const kind = /^(Replacing|Summing|Aggregating|Coalescing|(Versioned)?Collapsing)MergeTree$/.exec(
    local?.name ?? '',
  )?.[1];
  return local && kind ? { kind, args: local.args.map(({ text }) => text) } : null;
}

/** SQL for what only one of the rows with a key keeps; `null` where the engine adds all of it up. */
function mergedAway({ storage, outputs, document, reads, enclosures }: BranchRows): string | null {
  const { kind, args } = mergingOf(storage) ?? { kind: '', args: [] };
  const elements = enclosures.flatMap((one) => ('each' in one ? one.each.map(([variable]) => variable) : []));
  if (!/Summing|Aggregating/.test(kind)) return [document, ...elements].join(', ');
  const summed = kind === 'Summing' ? summedColumns(storage, args) : [];
  const isAddedUp = (column: Column): boolean => column.type.includes('AggregateFunction') || summed.includes(column);
  const isLost = ({ name, isDeterministic }: Output): boolean => {
    const column = findColumn(storage, name);
    return Boolean(
      column &&
        !column.inSortingKey &&
        !isAddedUp(column) &&
        isDeterministic &&
        reads.some((read) => read.column === name),
    );
  };
  return (
    outputs
      .filter(isLost)
      .flatMap(({ stored }) => stored ?? [])
      .join(', ') || null
  );
}

function mergeSuspects(branch: BranchRows): Suspect[] {
  const merging = mergingOf(branch.storage);
  if (!merging || !rowKeyOf(branch)) return [];
  const zeros = merging.kind === 'Summing' ? zeroSuspects(branch, merging.args) : [];
  if (!mergedAway(branch)) return zeros;
  const [version] = merging.kind === 'Replacing' ? merging.args : [];
  return [
    ...suspectsIn(`tuple(${keyParts(branch.storage.sortingKey)})`, 'key', branch),
    ...(version ? [...suspectsIn(version, 'version', branch), ...unitSuspects(version, branch)] : []),
    ...zeros,
  ];
}

interface Meetings {
  readonly total: number;
  /** The keys that have the blank and those that do not, with the different rows past the first that each has. */
  readonly blankKeys: number;
  readonly blankExtra: number;
  readonly keys: number;
  readonly extra: number;
  /** The keys whose last message has the blank, after one that had not. */
  readonly overtaken: number;
  /** The values of the rest of the key that come with the column filled, and those that also come with the blank. */
  readonly rests: number;
  readonly mixedRests: number;
}

async function countMeetings({ branch, isBlank, column }: Suspect, scan: Scan): Promise<Meetings | undefined> {
  const { enclosures } = branch;
  const row = `[(${rowKeyOf(branch)}, toUInt8(ifNull(${isBlank}, 0)), cityHash64(toString(tuple(${mergedAway(branch)}))), ${rowKeyOf(branch, column)})]`;
  const rows = scan.select(`${scan.placeItems}, arrayJoin(${perRow(row, enclosures)}) AS _drift_row`);
  const [meetings] =
    await scan.rows<Meetings>(`SELECT toFloat64(sum(size)) AS total, toFloat64(countIf(isBlank)) AS blankKeys, toFloat64(sumIf(more, isBlank)) AS blankExtra,
      toFloat64(countIf(NOT isBlank)) AS keys, toFloat64(sumIf(more, NOT isBlank)) AS extra, toFloat64(countIf(endsBlank AND NOT isBlank)) AS overtaken,
      toFloat64(uniqExactIf(rest, NOT isBlank)) AS rests, rests + uniqExactIf(rest, isBlank) - uniqExact(rest) AS mixedRests
    FROM (SELECT count() AS size, min(_drift_row.2) AS isBlank, uniqExact(_drift_row.3) - 1 AS more, any(_drift_row.4) AS rest,
      argMax(_drift_row.2, (_drift_time, _drift_location)) AS endsBlank FROM (${rows}) GROUP BY _drift_row.1)`);
  return meetings;
}

/** Some things have variants and others never do, as products have sizes. Those without may well be updated more often. */
const isOptional = ({ mixedRests, keys, rests }: Meetings): boolean =>
  mixedRests === 0 && keys <= MOST_VARIANTS * rests;

/**
 * Whether the rows that meet at a blank part of the key are lost; `null` where nothing tells. A blank can be a fair part
 * of a longer key, or a fair bucket of a sum. Then its rows meet no more often than others.
 */
async function losesAtBlank(suspect: Suspect, met: Meetings, history: History): Promise<boolean | null> {
  const { blankKeys, blankExtra, keys, extra } = met;
  if (keys > 0) {
    const isCrowded = blankExtra / blankKeys > (CROWDING * (extra + 1)) / keys;
    return isCrowded && (isOptional(met) ? null : true);
  }
  const ever = await history.query(({ admitted }) => countMeetings(suspect, suspect.branch.scan.or(admitted)));
  if (ever && ever.keys > 0) return isOptional(ever) ? null : true;
  const wasAlwaysBlank = ever && ever.total > met.total;
  return !wasAlwaysBlank && blankExtra > MOST_UPDATES * blankKeys ? true : null;
}

async function confirm(
  suspect: Suspect,
  tally: Tally,
  isWholeKey: boolean,
  flow: Flow,
  history: History,
): Promise<DroppedRows[]> {
  const { cause, column, path, branch } = suspect;
  const found = { cause, column, path, tally };
  if (cause === 'ttl' || cause === 'column-ttl') return [{ ...found, isEstimate: false }];
  const { kind = '', args = [] } = mergingOf(branch.storage) ?? {};
  if (cause === 'sum') {
    const gone = await countZeroKeys(suspect, args, flow);
    return gone > 0 ? [{ ...found, isEstimate: gone < countOf(tally) }] : [];
  }
  const met = await countMeetings(suspect, branch.scan);
  if (!met) return [];
  if (cause === 'version' || cause === 'version-unit')
    return met.overtaken > 0 ? [{ ...found, isEstimate: met.overtaken < countOf(tally) }] : [];
  if (met.blankExtra === 0) return [];
  const isLoss = (isWholeKey && !/Summing|Aggregating/.test(kind)) || (await losesAtBlank(suspect, met, history));
  if (isLoss === false) return [];
  return [{ ...found, isEstimate: met.blankKeys > 1, ...(isLoss === null && { inDoubt: met.blankExtra }) }];
}

/** It runs no query for a target that keeps every row, and few where no message leaves such a column blank. */
export async function measureDroppedRows(
  { flow, reading }: Evidence,
  scan: Scan,
  history: History,
): Promise<Pick<Evidence, 'dropped' | 'roundedKeys' | 'notes'>> {
  const { storage } = flow;
  const loadTime = scan.messages.timeColumn === null ? 'now()' : `toDateTime(${scan.time})`;
  const branches = outputsByBranch(reading).map((outputs) => ({
    storage,
    outputs,
    loadTime,
    scan,
    enclosures: outputs[0]?.enclosures ?? [],
    reads: reading.reads,
    document: reading.documents[0]?.sql ?? "''",
  }));
  const suspects = branches.flatMap((branch) => [...ttlSuspects(branch), ...mergeSuspects(branch)]);
  const [dropped, roundedKeys]: [DroppedRows[], RoundedKey[]] = [[], []];
  try {
    for (const [asked, answers] of await ask(scan, suspects)) {
      const [suspect, tally] =
        asked.cause === 'version-unit' ? inCoarserUnits(asked, answers) : [asked, answers.get(1)];
      const isWholeKey =
        suspects.filter(({ cause, branch }) => cause === 'key' && branch === suspect.branch).length === 1;
      if (tally) dropped.push(...(await confirm(suspect, tally, isWholeKey, flow, history)));
    }
    if (/Replacing|Collapsing|Coalescing/.test(mergingOf(storage)?.kind ?? ''))
      for (const branch of branches) roundedKeys.push(...(await measureRoundedKey(branch, history)));
    return { dropped, roundedKeys, notes: [] };
  } catch (error) {
    if (!(error instanceof QueryError)) throw error;
    const why = error.isCausedByData ? `the view throws (${error.type})` : error.message;
    return { dropped: null, notes: [`whether ${fullName(storage)} removes rows is not checked: ${why}`] };
  }
}
