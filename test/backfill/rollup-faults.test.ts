// An error, a write and a kill at the statements of a backfill that has rollups.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { backfill } from '../../src/backfill/backfill.js';
import { useLab } from '../support/lab.js';
import { MAY, mutateIn } from './history.js';
import { addDaily, addRollup, createOrders, editView, orders, SUMS, totals } from './orders.js';

// A Kafka table that never joins its group is detached at once.
const lab = useLab({ consumes: false });

const FULL_DISK = 'Code: 243. DB::Exception: The disk is full. (NOT_ENOUGH_SPACE)';
/** The statements that change the user's tables, and those that stage a rollup. */
const WRITES = /^(DETACH|ALTER|ATTACH) |^INSERT INTO \S+_rollup/;
const TABLES = ['events', 'daily', 'shops'];
const [WRONG, RIGHT] = ['162 6', '930 6'];

const execute = () => backfill({ url: lab.engine.url, all: true, execute: true });

async function prepare() {
  await createOrders(lab, { consumer: true });
  await addDaily(lab);
  await addRollup(lab, 'shops', `${SUMS} ENGINE = SummingMergeTree ORDER BY shop`, 'SELECT * FROM lake.daily');
  await lab.load(orders(6), { loadedAt: MAY });
  await editView(lab);
}

const allTotals = async () => [
  await totals(lab, '(SELECT points, 1 AS n FROM lake.events)'),
  await totals(lab, 'lake.daily'),
  await totals(lab, 'lake.shops'),
];

/** Runs a backfill once for each of its writes, with `inject` before that one. */
async function atEachWrite(inject, verify) {
  await prepare();
  await lab.sql('CREATE TABLE default.start AS lake.events', 'INSERT INTO default.start SELECT * FROM lake.events');
  const definitions = await lab.definitions();
  const reached = [];
  for (let position = 0; reached.length === position; position++) {
    let seen = 0;
    lab.engine.intercept = (sql) => {
      if (!WRITES.test(sql) || seen++ !== position) return;
      reached.push(sql);
      return inject();
    };
    const report = await execute();
    lab.engine.intercept = () => {};
    expect(await lab.definitions(), reached.at(-1)).toBe(definitions);
    if (reached.length > position) await verify(report, reached.at(-1));
    await lab.sql(
      ...TABLES.map((name) => `TRUNCATE TABLE lake.${name}`),
      'INSERT INTO lake.events SELECT * FROM default.start',
    );
  }
  await lab.sql('DROP TABLE default.start SYNC');
  expect(reached.filter((sql) => /REPLACE PARTITION/.test(sql))).toHaveLength(3);
}

const LONG = { timeout: 600_000 };

test('whichever write fails, the same command finishes the target and its rollups', LONG, async () => {
  const fail = () => {
    throw new Error(FULL_DISK);
  };
  await atEachWrite(fail, async ({ failure }, sql) => {
    if (failure) expect((await execute()).failure, sql).toBeNull();
    expect(await allTotals(), sql).toEqual([RIGHT, RIGHT, RIGHT]);
  });
});

test('a row that a client inserts into a rollup is kept, or that client gets an error', LONG, async () => {
  const outcomes = new Set();
  let isKept = false;
  const insert = async () => {
    isKept = await lab.sql("INSERT INTO lake.daily VALUES ('2024-05-20', 'other', 1, 1)").then(
      () => true,
      (error) => !/TOO_MANY_PARTS/.test(error.message),
    );
  };
  await atEachWrite(insert, async (_, sql) => {
    outcomes.add(isKept);
    const others = await lab.sql(
      "SELECT countIf(_table = 'daily'), countIf(_table = 'shops') FROM merge('lake', '^(daily|shops)$') WHERE shop = 'other'",
    );
    // An insert that one of the two tables refuses may have reached the other.
    if (isKept) expect(others, sql).toBe('1\t1');
    expect(await totals(lab, "lake.shops WHERE shop != 'other'"), sql).toBe(RIGHT);
  });
  expect(outcomes.size).toBe(2);
});

test('an update of a rollup while it is staged stays done', async () => {
  await prepare();
  lab.engine.intercept = (sql) => {
    if (!/^DETACH/.test(sql)) return;
    lab.engine.intercept = () => {};
    return mutateIn(lab, 'lake.daily', "UPDATE points = 0 WHERE shop = 's0'");
  };
  const [{ partitions }] = (await execute()).flows;
  expect(partitions[0].dependents.map(({ status }) => status)).toEqual(['left', 'left']);
  expect(await totals(lab, "lake.daily WHERE shop = 's0'")).toBe('0 2');
});

test('killed between the rollups and the target, the same command finishes all of them', async () => {
  await prepare();
  const definitions = await lab.definitions();
  const child = lab.spawn(['backfill', '--all', '--execute']);
  lab.engine.intercept = (sql) => {
    if (!/^ALTER TABLE lake.events REPLACE/.test(sql)) return;
    lab.engine.intercept = () => {};
    child.kill('SIGKILL');
    throw new Error(FULL_DISK);
  };
  await once(child, 'exit');
  expect(await allTotals()).toEqual([WRONG, RIGHT, RIGHT]);
  await lab.succeed(['backfill', '--all', '--execute']);
  expect([await allTotals(), await lab.definitions()]).toEqual([[RIGHT, RIGHT, RIGHT], definitions]);
});
