// Finds which shapes the first messages have at the paths that would otherwise be replayed on every message.
import { pathId } from '../../../model/path.js';
import { nodesUnder } from '../../../model/profile.js';
import { quoteString } from '../../../sql/quote.js';
import type { ReadTree } from '../../view/read-tree.js';
import { valuesAt } from '../json-sql.js';
import { isProven } from '../loss/proof.js';
import { batches } from '../probes.js';
import type { Profile } from '../profile/profile.js';
import type { Scan } from '../scan.js';
import { shapesOf } from './read-shapes.js';
import { holds, type ValueShape } from './shape.js';

/** By `pathId`: the shapes that the values at a path have to have. */
export type PathShapes = ReadonlyMap<string, readonly ValueShape[]>;

/** A message with a value of no shape is descended, which costs more than it would to replay that value in many. */
const MOST_MISFITS = 0.02;
/** A rarer shape is more likely a fault, and one shape that the view does not keep has every message replayed. */
const LEAST_SHARE = 0.01;
/** A value is numbered by its shape, from 0. */
const [NULL, MISFIT] = [-2, -1];

const sum = (counts: readonly number[]): number => counts.reduce((total, count) => total + count, 0);

/** The shapes that every one of these lists holds. */
function shared(lists: readonly (readonly ValueShape[])[]): ValueShape[] {
  const held = lists.flat().filter((shape) => lists.every((list) => list.some((other) => holds(other, shape))));
  return [...new Map(held.map((shape) => [shape.form, shape])).values()];
}

/** One query. It leaves out a path where too many values have no shape. */
export async function findShapes(scan: Scan, pilot: Profile, tree: ReadTree, limit: number): Promise<PathShapes> {
  const candidates = nodesUnder(pilot.root).flatMap(({ path }) => {
    const reads = tree.at(path).flatMap(({ valueReads }) => valueReads);
    const lists = reads.filter((read) => !isProven(read, () => pilot.root)).map(shapesOf);
    const shapes = shared(lists.filter((list) => list.length > 0));
    if (shapes.length === 0) return [];
    const cases = shapes.map(({ pattern }, index) => `match(_drift_raw, ${quoteString(`^${pattern}$`)}), ${index}`);
    const numbered = `arrayMap(_drift_raw -> multiIf(_drift_raw = 'null', ${NULL}, ${cases.join(', ')}, ${MISFIT}), ${valuesAt('_drift_text', path, tree)})`;
    return { path, shapes, numbered };
  });
  const messages = scan.select(`${pilot.descent.document} AS _drift_text`, `LIMIT ${limit}`);
  const found = new Map<string, ValueShape[]>();
  for (const batch of batches(scan, candidates, ({ numbered }) => numbered)) {
    const rows = await scan.rows<{ nth: number; counts: [number[], number[]] }>(
      `SELECT nth, sumMap(numbers, arrayMap(number -> toFloat64(1), numbers)) AS counts
      FROM (SELECT [${batch.map(({ numbered }) => numbered).join(', ')}] AS _drift_all FROM (${messages}))
      ARRAY JOIN _drift_all AS numbers, arrayEnumerate(_drift_all) AS nth GROUP BY nth`,
    );
    for (const {
      nth,
      counts: [numbers, counts],
    } of rows) {
      const { path = [], shapes = [] } = batch[nth - 1] ?? {};
      const countAt = (number: number): number => counts[numbers.indexOf(number)] ?? 0;
      const values = sum(counts) - countAt(NULL);
      const common = [...shapes.keys()].filter((number) => countAt(number) > LEAST_SHARE * values);
      if (values - sum(common.map(countAt)) <= MOST_MISFITS * limit)
        found.set(
          pathId(path),
          shapes.filter((_, number) => common.includes(number)),
        );
    }
  }
  return found;
}
