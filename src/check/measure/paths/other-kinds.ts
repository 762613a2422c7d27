// A path also gets scarcer where the mix of messages shifts towards kinds that never had it. That loses nothing.
import { isWildcard } from '../../../model/path.js';
import { hasKind, TEXT_KINDS } from '../../../model/profile.js';
import { countOf, NO_MESSAGES, SLICE_SIZES, seriesOf } from '../../../model/tally.js';
import type { Profiled } from '../document.js';
import { droppedIn, droppedInWindow } from '../drops.js';
import { hasValueAt, valuesAt } from '../json-sql.js';
import { ask } from '../probes.js';
import type { Scan } from '../scan.js';
import type { Presence } from './presence.js';
import { NAMES_A_KIND } from './renames.js';

const MOST_FIELDS = 4;
const MOST_KINDS = 200;
/** In a field with more values than this, such as a person's name, a new value is no new kind. */
const FEW_KINDS = 50;

/**
 * Where a path seems to have dropped, it excuses the messages of the kinds that never had it, and that either came before the
 * drop too or are new beside a kind which still has it. A kind is a value of a field such as `type`.
 * `older` has the messages from before the window.
 */
export async function withOtherKinds(
  scan: Scan,
  older: Scan | undefined,
  { document, tree, profile }: Omit<Profiled, 'coverage'>,
  presence: Presence,
): Promise<Presence> {
  const { paths } = presence;
  const fields = [...profile.root.children]
    .filter(([key, node]) => NAMES_A_KIND.test(key) && hasKind(node, TEXT_KINDS))
    .slice(0, MOST_FIELDS);
  if (fields.length === 0 || paths.flat().some(isWildcard) || countOf(droppedIn(presence)) === 0) return presence;
  // The older periods count up to -1. Of a drop among them, only the first is known to lie before it.
  const inWindow = seriesOf(droppedInWindow(presence)).findIndex(Boolean);
  const dropPeriod = inWindow < 0 ? 1 - SLICE_SIZES.period : inWindow;
  const has = paths.map((path) => hasValueAt(document.sql, path, tree)).join(' OR ');
  // Each is the number of the field, whether it holds a name, and a digest.
  const values = fields.map(
    ([, { path }], index) =>
      `arrayMap(_drift_raw -> (${index}, match(_drift_raw, '^"[^"]'), cityHash64(${index}, lower(_drift_raw))), ${valuesAt(document.sql, path, tree)})`,
  );
  const kinds = `arrayConcat(${values.join(', ')})`;
  const kindsIn = (some: Scan, firstPeriod: number): string =>
    `SELECT * FROM (${some.select(`arrayJoin(${kinds}) AS _drift_kind, (${has}) AS _drift_has, ${some.time} AS _drift_time,
      toInt32((${some.slice}) % ${SLICE_SIZES.period} + ${firstPeriod}) AS _drift_period`)})`;
  const messages = [kindsIn(scan, 0), ...(older ? [kindsIn(older, -SLICE_SIZES.period)] : [])].join(' UNION ALL ');
  const byKind = `SELECT _drift_kind, count() AS size, max(_drift_has) AS hadPath, min(_drift_period) AS firstPeriod,
    avg(_drift_time) AS middle, maxIf(_drift_time, _drift_has) AS lastHad FROM (${messages}) GROUP BY _drift_kind`;
  const isBeside = `_drift_kind.2 AND count() OVER (PARTITION BY _drift_kind.1) <= ${FEW_KINDS} AND max(lastHad) OVER () > middle`;
  const others = await scan.rows<{ digest: string }>(
    `SELECT toString(_drift_kind.3) AS digest FROM (SELECT *, ${isBeside} AS isBeside FROM (${byKind}))
      WHERE NOT hadPath AND (isBeside OR firstPeriod < ${dropPeriod}) ORDER BY size DESC LIMIT ${MOST_KINDS}`,
  );
  if (others.length === 0) return presence;
  const sql = `hasAny(arrayMap(_drift_one -> _drift_one.3, ${kinds}), CAST([${others.map(({ digest }) => digest)}], 'Array(UInt64)'))`;
  const [[, answers] = []] = await ask(scan, [{ sql }]);
  return { ...presence, excused: answers?.get(1) ?? NO_MESSAGES };
}
