// Orders whose points an old view wrapped, and rollups that have added those up.
import { times } from '../support/lab.js';
import { JUNE, MAY } from './history.js';

export const order = (id) => ({ id, shop: `s${id % 3}`, points: id % 2 ? 300 : 10 });
export const orders = (count, first = 0) => times(count, (index) => order(first + index));

export const POINTS = "JSONExtractInt(message, 'points')";
export const WRAPPED = `toUInt8(${POINTS})`;

export const createOrders = (lab, options = {}) =>
  lab.flow({ id: 'Int64', shop: 'String', points: ['Int64', WRAPPED] }, options);

/** Several blocks, so that a rollup has rows that have yet to merge. Each month has two days. */
export async function loadOrders(lab) {
  for (const [index, month] of [MAY, MAY, JUNE].entries())
    await lab.load(orders(12, index * 12), {
      loadedAt: `${month} + n % 1000 + (JSONExtractInt(message, 'id') % 4 = 1) * 86400`,
    });
}

/** Puts other SQL in the place of a part of the view. */
export async function editView(lab, from = WRAPPED, to = POINTS) {
  const select = await lab.sql("SELECT as_select FROM system.tables WHERE database = 'raw' AND name = 'events_mv'");
  await lab.sql(`ALTER TABLE raw.events_mv MODIFY QUERY ${select.replace(from, to)}`);
}

export const addRollup = (lab, name, definition, select) =>
  lab.sql(
    `CREATE TABLE lake.${name} ${definition}`,
    `CREATE MATERIALIZED VIEW lake.${name}_mv TO lake.${name} AS ${select}`,
  );

export const SUMS = '(day Date, shop String, points Int64, n UInt64)';
export const BY_DAY =
  'SELECT toDate(sent_at) AS day, shop, sum(points) AS points, count() AS n FROM lake.events GROUP BY day, shop';

export const addDaily = (lab, more = '') =>
  addRollup(
    lab,
    'daily',
    `${SUMS} ENGINE = SummingMergeTree PARTITION BY toYYYYMM(day) ORDER BY (day, shop) ${more}`,
    BY_DAY,
  );

/** The points and the orders that a table with `SUMS` has counted. */
export const totals = async (lab, from = 'lake.daily') =>
  (await lab.sql(`SELECT sum(points), sum(n) FROM ${from}`)).replace('\t', ' ');

export const [WRONG, RIGHT] = ['972 36', '5580 36'];
