// The backfill of a flow whose own view or target adds its messages up.
import { expect, test } from 'vitest';
import { useLab } from '../support/lab.js';
import { behindTheView, MAY, mutateIn, previewAndRun } from './history.js';
import {
  addRollup,
  createOrders,
  editView,
  loadOrders,
  orders,
  POINTS,
  RIGHT,
  SUMS,
  totals,
  WRAPPED,
  WRONG,
} from './orders.js';

const lab = useLab();

const SUMMING = 'SummingMergeTree PARTITION BY toYYYYMM(day) ORDER BY (day, shop)';
const ID = "JSONExtractInt(message, 'id')";
const KEYS = "toDate(sent_at) AS day, JSONExtractString(message, 'shop') AS shop";
const grouped = (points) => `SELECT ${KEYS}, sum(${points}) AS points, count() AS n FROM raw.events GROUP BY day, shop`;

async function summedHistory(select = grouped(WRAPPED), engine = SUMMING, beforeLoading = () => {}) {
  await createOrders(lab);
  await lab.sql(
    'DROP TABLE raw.events_mv SYNC',
    `CREATE OR REPLACE TABLE lake.events ${SUMS} ENGINE = ${engine}`,
    `CREATE MATERIALIZED VIEW raw.events_mv TO lake.events AS ${select}`,
  );
  await beforeLoading();
  await loadOrders(lab);
}

const stored = () => totals(lab, 'lake.events');

test.each([
  ['the view and the target', grouped(WRAPPED), SUMMING],
  ['the view alone', grouped(WRAPPED), 'MergeTree PARTITION BY toYYYYMM(day) ORDER BY shop'],
  ['the target alone', `SELECT ${KEYS}, ${WRAPPED} AS points, 1 AS n FROM raw.events`, SUMMING],
])('where %s adds up, other totals replace the stored ones only when they are named', async (_, select, engine) => {
  await summedHistory(select, engine);
  await editView(lab);
  expect((await previewAndRun(lab)).may.reason).toMatch(/other totals of points.*--overwrite points/);
  expect(await stored()).toBe(WRONG);
  expect((await previewAndRun(lab, { overwrite: ['points'] })).may.changed).toEqual(['points']);
  expect(await stored()).toBe(RIGHT);
});

test('totals stay where the column cannot hold their new sum', async () => {
  await summedHistory(grouped('0'));
  await mutateIn(lab, 'lake.events', 'MODIFY COLUMN points UInt8');
  await editView(lab, 'sum(0)', `sum(${POINTS})`);
  const before = await stored();
  expect((await previewAndRun(lab)).may.reason).toMatch(/the type of points cannot hold/);
  expect(await stored()).toBe(before);
});

test('a new total is filled, and its rollup follows', async () => {
  await summedHistory(grouped('0'), SUMMING, () =>
    addRollup(lab, 'daily', `${SUMS} ENGINE = SummingMergeTree ORDER BY shop`, 'SELECT * FROM lake.events'),
  );
  await editView(lab, 'sum(0)', `sum(${POINTS})`);
  expect((await previewAndRun(lab)).statuses).toBe('rebuilt rebuilt');
  expect([await stored(), await totals(lab)]).toEqual([RIGHT, RIGHT]);
});

test.each([
  ['some messages have expired', () => mutateIn(lab, 'raw.events', `DELETE WHERE ${ID} = 3`), /other totals of n/],
  [
    'a whole day has expired',
    () => mutateIn(lab, 'raw.events', "DELETE WHERE toDate(sent_at) = '2024-05-21'"),
    /does not give 3 groups/,
  ],
  [
    'the source has more',
    () =>
      behindTheView(
        lab,
        `INSERT INTO raw.events (message, sent_at) VALUES ('${JSON.stringify(orders(1)[0])}', ${MAY} - 86400)`,
      ),
    /1 group of rows that it lacks/,
  ],
])('where %s, the totals of that month stay', async (_, change, reason) => {
  await summedHistory();
  await editView(lab);
  await change();
  const { may, statuses } = await previewAndRun(lab, { overwrite: ['points'] });
  expect([statuses, await stored()]).toEqual(['refused rebuilt', '2508 36']);
  expect(may.reason).toMatch(reason);
});

test('groups are formed anew under a key that is named', async () => {
  await summedHistory(grouped(POINTS).replace("'shop'", "'store'"));
  await editView(lab, "'store'", "'shop'");
  expect((await previewAndRun(lab)).may.reason).toMatch(/name that key column with --overwrite/);
  await previewAndRun(lab, { overwrite: ['shop'] });
  expect([await stored(), await totals(lab, "lake.events WHERE shop = 's0'")]).toEqual([RIGHT, '1860 12']);
});
