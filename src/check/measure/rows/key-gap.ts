// Looks for each message's row by the target's sorting key, where rows cannot be counted by a time that they carry.
import { everyShard } from '../../../catalog/cluster.js';
import { distributionOf } from '../../../model/engine.js';
import type { RowGap } from '../../../model/health.js';
import { type Column, fullName } from '../../../model/table.js';
import { keyParts } from '../../../sql/definition.js';
import { quoteName } from '../../../sql/quote.js';
import { perRow } from '../../view/enclose.js';
import type { Output } from '../../view/read-view.js';
import type { Evidence } from '../evidence.js';
import type { Scan } from '../scan.js';
import { Incomparable, keepsEveryRow, loadTimeFor } from './comparison.js';
import { mergingOf } from './dropped-rows.js';
import { expiryOf } from './expiry.js';
import { outputsByBranch, overSource, type RowSource } from './over-source.js';
import { hasLanded } from './row-counts.js';
import { carriedColumns, hashOf, IN_FLIGHT_SECONDS, messageKey, typedColumn } from './same-row.js';
import { columnsIn } from './substitute.js';

/** Engines that keep a row for each key. The others remove one whose sums or signs come to zero. */
const KEEPS_EVERY_KEY = /^(Replacing|Aggregating|Coalescing)$/;

const digest = (values: readonly string[]): string => `cityHash64(toString(tuple(${['0', ...values].join(', ')})))`;

/** How the target's rows are told apart. Each is an expression over its columns. */
interface Lookup {
  readonly key: readonly string[];
  /** What makes one row of a key newer than another, and by how much it has to. */
  readonly order: string;
  readonly slack: number;
  readonly isDeleted: string;
}

function lookupFor({ flow: { storage }, reading }: Evidence, loadTime: Column, branches: readonly RowSource[]): Lookup {
  const merging = mergingOf(storage);
  const isKnown = (expression: string): boolean => branches.every((rows) => overSource(expression, rows) !== null);
  const parts = keyParts(storage.sortingKey);
  if (merging && !parts.every(isKnown))
    throw new Incomparable(`the key of ${fullName(storage)} is not made from the message alone`);
  const lookup = { key: parts.filter(isKnown), order: '0', slack: 0, isDeleted: '0' };
  if (merging?.kind !== 'Replacing') return lookup;
  const [version, isDeleted = '0'] = merging.args;
  if (!isKnown(isDeleted))
    throw new Incomparable(`which rows ${fullName(storage)} deletes cannot be told from the message`);
  const loaded = carriedColumns(reading.outputs).find(({ from }) => from === loadTime.name)?.column;
  if (version) return { ...lookup, isDeleted, order: isKnown(version) ? version : '0' };
  // With no version the last insert wins, and consumers that run side by side insert a little out of order.
  return loaded
    ? {
        ...lookup,
        order: `toUInt32(ifNull(toDateTime(${quoteName(loaded.name)}), toDateTime(0)))`,
        slack: IN_FLIGHT_SECONDS,
      }
    : lookup;
}

/** SQL for the array of a message's rows, each as `make` gives it for a branch of the view. */
const eachRow = (branches: readonly RowSource[], make: (rows: RowSource) => string): string =>
  `arrayConcat(${branches.map((rows) => perRow(`[${make(rows)}]`, rows.outputs[0]?.enclosures ?? [])).join(', ')})`;

interface MissingRow {
  readonly time: number;
  readonly last: number;
  readonly count: number;
  readonly position: readonly string[];
}

function missingQuery(
  { flow, window }: Evidence,
  scan: Scan,
  target: string,
  loadTime: Column,
  branches: readonly RowSource[],
  lookup: Lookup,
): string {
  const { key, order, slack, isDeleted } = lookup;
  const over = (expression: string, rows: RowSource): string => overSource(expression, rows) ?? '0';
  const keyIn = (rows: RowSource): string[] => key.map((part) => over(part, rows));
  const mayBeGone = (rows: RowSource): string =>
    `toUInt8(ifNull(${expiryOf({ ...rows, loadTime: quoteName(loadTime.name) })} OR ${over(isDeleted, rows)}, 1))`;
  const { locator } = scan.messages;
  const position = locator && 'offset' in locator ? [locator.partition, locator.offset] : [];
  const messages =
    scan.select(`${eachRow(branches, (rows) => `(${digest(keyIn(rows))}, ${over(order, rows)}, ${mayBeGone(rows)})`)} AS _drift_rows,
    ${hashOf(messageKey(flow.source, loadTime).map(typedColumn))} AS _drift_id, ${scan.time} AS _drift_time, ${hasLanded(loadTime)} AS _drift_landed,
    CAST([${position.map((name) => `ifNull(toString(${quoteName(name)}), '')`)}], 'Array(String)') AS _drift_position`);
  // The key itself lets the target's index skip the other rows, but IN finds no NULL.
  const usesIndex = key.length > 0 && !columnsIn(flow.storage, ...key).some(({ type }) => type.includes('Nullable'));
  const spell = (parts: readonly string[]): string => (usesIndex ? `(${parts.join(', ')})` : digest(parts));
  const wanted = `${spell(key)} GLOBAL IN (${scan.select(`arrayJoin(${eachRow(branches, (rows) => spell(keyIn(rows)))})`)})`;
  const stored = `SELECT ${digest(key)} AS _drift_key, count() AS _drift_stored, max(${order}) AS _drift_newest
    FROM ${target} ${key.length > 0 ? `WHERE ${wanted}` : ''} GROUP BY _drift_key`;
  const isMissing = keepsEveryRow(flow.storage)
    ? 'NOT isGone AND nth > ifNull(_drift_stored, 0)'
    : `NOT isKeyGone AND (ifNull(_drift_stored, 0) = 0 OR version > _drift_newest${slack > 0 ? ` + ${slack}` : ''})`;
  return `SELECT min(loaded) AS time, max(loaded) AS \`last\`, toFloat64(uniqExact(id)) AS count, argMin(place, loaded) AS position FROM (
      SELECT *, max(isGone) OVER (PARTITION BY _drift_key) AS isKeyGone,
        row_number() OVER (PARTITION BY _drift_key ORDER BY isGone, loaded) AS nth
      FROM (
        SELECT _drift_row.1 AS _drift_key, _drift_id AS id, min(_drift_row.2) AS version, max(_drift_row.3) AS isGone,
          min(_drift_time) AS loaded, min(_drift_landed) AS isDue, any(_drift_position) AS place
        FROM (${messages}) ARRAY JOIN _drift_rows AS _drift_row, arrayEnumerate(_drift_rows) AS _drift_nth
        GROUP BY _drift_key, id, _drift_nth
      )
    ) AS _drift_given LEFT JOIN (${stored}) AS _drift_kept USING (_drift_key)
    WHERE isDue AND ${isMissing} GROUP BY intDiv(toInt64(loaded) - ${window.start}, ${window.periodSeconds}) ORDER BY time`;
}

/**
 * The most rows that a target which keeps every row can lack, from counts that read no message. A row with a blank in
 * its key may be from before the view was mended, and so belong to any message.
 */
async function countSpare(
  { flow, reading }: Evidence,
  scan: Scan,
  target: string,
  { key }: Lookup,
): Promise<{ short: number; blank: number }> {
  const isFed = ({ name }: Column): boolean => reading.reads.some(({ column }) => column === name);
  const blanks = columnsIn(flow.storage, ...key)
    .filter(isFed)
    .map(({ name }) => `ifNull(${quoteName(name)} = defaultValueOfArgumentType(${quoteName(name)}), 1)`);
  const [counts] = await scan.rows<{ short: number }>(
    `SELECT toFloat64((SELECT count() FROM ${scan.messages.table})) - toFloat64((SELECT count() FROM ${target})) AS short`,
  );
  const short = reading.isRowForRow ? (counts?.short ?? 0) : Infinity;
  if (short <= 0 || blanks.length === 0 || (reading.isRowForRow && !reading.filter)) return { short, blank: 0 };
  const [blank] = await scan.rows<{ _drift_blank: number }>(
    `SELECT toFloat64(countIf(${blanks.join(' OR ')})) AS _drift_blank FROM ${target}`,
  );
  return { short, blank: blank?._drift_blank ?? 0 };
}

/** Whether a row can be removed by a later message with its key, which a capped scan may not see. */
function endsByMessage({ flow: { storage }, reading }: Evidence, { isDeleted }: Lookup): boolean {
  const deadlines = (storage.definition.engine?.ttl ?? []).flatMap(({ action, deadline, where }) =>
    action === 'keep' ? [] : [deadline, where ?? ''],
  );
  const isFed = ({ name }: Pick<Output, 'name'>): boolean => reading.reads.some(({ column }) => column === name);
  return isDeleted !== '0' || columnsIn(storage, ...deadlines).some(isFed);
}

/** Throws `Incomparable` where a missing row proves nothing. */
export async function measureKeyGap(evidence: Evidence, scan: Scan): Promise<RowGap | null> {
  const { flow, reading, window } = evidence;
  const { source, storage, cluster } = flow;
  const keepsRows = keepsEveryRow(storage);
  if (!keepsRows && !KEEPS_EVERY_KEY.test(mergingOf(storage)?.kind ?? ''))
    throw new Incomparable(`${fullName(storage)} is a ${storage.engine} table, which need not keep a row for each key`);
  const loadTime = loadTimeFor(evidence, scan);
  const branches = outputsByBranch(reading).map((outputs) => ({ storage, outputs, loadTime: null }));
  if (branches.some((rows) => expiryOf({ ...rows, loadTime: quoteName(loadTime.name) }) === null))
    throw new Incomparable(`which rows the TTL of ${fullName(storage)} removes cannot be told from the message`);
  const lookup = lookupFor(evidence, loadTime, branches);
  const isCapped = window.expected < window.messages;
  if (isCapped && !keepsRows && endsByMessage(evidence, lookup))
    throw new Incomparable('a message that the cap leaves out may have removed a row. Give --max-messages all');

  const target = everyShard(flow.target, cluster ?? distributionOf(source)?.cluster ?? null);
  const { short, blank } = keepsRows ? await countSpare(evidence, scan, target, lookup) : { short: Infinity, blank: 0 };
  const missing =
    short > 0 ? await scan.rows<MissingRow>(missingQuery(evidence, scan, target, loadTime, branches, lookup)) : [];
  const found = missing.reduce((sum, { count }) => sum + count, 0);
  const count = Math.min(short, Math.round(((found - blank) * window.messages) / window.expected));
  const [first] = missing;
  if (!first || count <= 0) return null;
  const [partition, offset] = keepsRows ? [] : first.position;
  return {
    count,
    isExact: !isCapped && !keepsRows,
    firstSeen: first.time,
    lastSeen: Math.max(...missing.map(({ last }) => last)),
    overTime: missing.map((one) => [one.time, one.count]),
    position: partition && offset ? [partition, offset] : null,
  };
}
