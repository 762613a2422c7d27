// What must hold on every release of ClickHouse, with the users of docs/ci.md.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { expect, inject, onTestFinished, test } from 'vitest';
import { addDaily, createOrders, editView, loadOrders, order, orders, RIGHT, totals } from '../backfill/orders.js';
import { findingsIn, setUp } from '../support/fixtures.js';
import { times, useLab } from '../support/lab.js';
import { grantsOf } from '../support/users.js';

export const APACHE_KAFKA = inject('kafka').addresses.plain;
const [READER, MIGRATOR] = [{ user: 'drift_reader' }, { user: 'drift_migrator' }];

/** Hides every other row of these tables, from all but the tests themselves. */
const policyOn = (database, name, column) =>
  `<${database}><${name}><filter>${column} % 2 = 0 OR has(currentRoles(), 'everything')</filter></${name}></${database}>`;

/** Without a release, it is the one that npm installs. */
export function useRelease(release, broker = APACHE_KAFKA) {
  const grants = Object.fromEntries([READER, MIGRATOR].map(({ user }) => [user, grantsOf(user, release)]));
  const policies = policyOn('raw', 'half_raw', '_offset') + policyOn('lake', 'half_lake', 'id');
  return useLab({ release, broker, users: { grants, policies } });
}

/** Each case has the findings that were recorded for it, before its migration and after. */
export function fixtureTests(lab, names) {
  test.each(names)('the fixture %s', async (name) => {
    const { path, load, source, options } = await setUp(lab, name);
    const before = await findingsIn(lab, source);
    const { down } = await lab.mend([...source, ...options]);
    expect(`Before:\n${before}After:\n${await findingsIn(lab, source)}`).toBe(readFileSync(path('report.txt'), 'utf8'));
    await lab.apply(down);
    await load();
  });
}

const EVERY_TYPE = {
  id: 300,
  at: '2024-01-02T03:04:05.678+02:00',
  day: '1969-12-30',
  big: 2 ** 40,
  price: 19.99,
  buyer: { tier: 'gold', known: true },
  items: [{ sku: 'A', due: '2024-01-02' }, { sku: 'B' }],
  scores: { '2024-01-01': 1.5, '2024-01-02': 2 },
};

/** `flows`, `check`, `accept`, `plan` and `verify`, which need no more than a read-only user. */
export function readerTests(lab) {
  test('the reader plans a column of every type, and each holds its value', async () => {
    await lab.flow({ id: 'UInt8' });
    await lab.load(times(20, () => EVERY_TYPE));
    expect((await lab.succeed(['flows'], READER)).stdout).toContain('lake.events');
    const fields = ['at', 'big', 'buyer', 'day', 'items', 'price', 'scores'].map((name) => `new-field ${name}`);
    expect((await lab.check([], READER)).summary).toEqual([...fields, 'value-loss id']);
    const { up } = await lab.plan([], READER);
    await lab.succeed(['verify', up[0]], READER);
    await lab.succeed(['apply', up[0]], MIGRATOR);
    await lab.load([EVERY_TYPE]);
    expect(
      await lab.sql(
        'SELECT id, at, day, big, price, buyer_tier, buyer_known, items, scores FROM lake.events WHERE id > 0',
      ),
    ).toBe(
      `300\t2024-01-02 01:04:05.678\t1969-12-30\t${2 ** 40}\t19.99\tgold\ttrue\t[('2024-01-02','A'),(NULL,'B')]\t{'2024-01-01':1.5,'2024-01-02':2}`,
    );
    const { summary, find, flows } = await lab.check([], READER);
    expect([summary, flows[0].notes, find('needs-backfill').count]).toEqual([[], [], 20]);
    await lab.succeed(['accept'], READER);
  });

  test('rows that a policy hides are neither called clean, nor missed, nor replaced', async () => {
    for (const name of ['half_raw', 'half_lake']) {
      await lab.flow({ id: 'Int64' }, { name });
      await lab.load(
        times(20, (id) => ({ id })),
        { name },
      );
    }
    const { summary, flows } = await lab.check([], READER);
    expect(summary).toEqual([expect.stringMatching(/^unchecked: a row policy hides rows of raw.half_raw/)]);
    expect(flows[0]).toMatchObject({
      hasUnverifiedRows: true,
      notes: [expect.stringMatching(/not checked: a row policy hides rows of lake.half_lake/)],
    });
    for (const name of ['half_raw', 'half_lake']) {
      const { code, stdout } = await lab.drift(
        ['backfill', '--topic', name, '--all', '--execute', '--writers-stopped'],
        MIGRATOR,
      );
      expect([code, stdout]).toEqual([2, expect.stringContaining('a row policy hides rows')]);
    }
  });
}

/** A MySQL database that no flow uses, and whose server hangs up on everyone. */
async function addDatabaseThatIsDown(lab) {
  const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  await lab.sql(`ATTACH DATABASE crm ENGINE = MySQL('127.0.0.1:${server.address().port}', 'crm', 'nobody', '')`);
}

/** Runs `work` while orders flow, and then requires each of them in the target. */
async function whileOrdering(lab, work) {
  const arrived = 'SELECT uniqExact(id) FROM lake.events WHERE id >= 1000';
  const stop = lab.startProducer((index) => order(1000 + index));
  await lab.eventually(`SELECT (${arrived}) > 0`, 1).then(work).finally(stop);
  await lab.eventually(arrived, await stop());
}

/** `apply` and `backfill`, beside a consumer that runs. */
export function migratorTests(lab) {
  test.each(['recreate', 'pause', 'online'])(
    'the migrator applies %s, up and down, and loses nothing',
    async (strategy) => {
      await lab.flow({ id: 'Int64' }, { consumer: true });
      await whileOrdering(lab, async () => {
        const { up, down } = await lab.plan(['--strategy', strategy], READER);
        await lab.succeed(['apply', up[0]], MIGRATOR);
        await lab.eventually('SELECT count(shop) > 0 FROM lake.events', 1);
        await lab.succeed(['apply', down[0]], MIGRATOR);
      });
    },
  );

  test('the migrator backfills a target and its rollup', async () => {
    await createOrders(lab, { consumer: true });
    await addDaily(lab);
    await loadOrders(lab);
    await editView(lab);
    await whileOrdering(lab, async () => {
      await lab.succeed(['backfill', '--partition', '202405'], READER);
      await lab.succeed(['backfill', '--all', '--execute'], MIGRATOR);
    });
    expect(await totals(lab, "lake.daily WHERE day < '2025-01-01'")).toBe(RIGHT);
    expect(await totals(lab)).toBe(await totals(lab, '(SELECT points, 1 AS n FROM lake.events)'));
    const { findings, flows } = await lab.check(['--since', 'all'], READER);
    expect([findings, flows[0].notes]).toEqual([[], []]);
  });

  test('the migrator rebuilds a table whose key is too narrow', async () => {
    await lab.flow({ id: 'Int64', points: 'UInt8' }, { consumer: true, engine: 'MergeTree ORDER BY (points, id)' });
    await lab.load(orders(12));
    await whileOrdering(lab, async () => {
      const { up } = await lab.plan(['--rebuild'], READER);
      await lab.succeed(['apply', up[0]], MIGRATOR);
      await lab.eventually('SELECT max(points) FROM lake.events', 300);
    });
    await lab.succeed(['backfill', '--all', '--execute'], MIGRATOR);
    expect(await lab.sql('SELECT count(), sum(points) FROM lake.events WHERE id < 1000')).toBe('12\t1860');
  });

  test('a database that is down stops no command', async () => {
    await lab.flow({ id: 'Int64' }, { consumer: true });
    await lab.load([order(1)]);
    await addDatabaseThatIsDown(lab);
    await lab.mend();
    await lab.succeed(['backfill', '--all', '--execute']);
    expect((await lab.check()).flows).toMatchObject([{ status: 'ok', findings: [] }]);
  });
}
