// A backfill next to a running consumer, and what it leaves when it is failed, interrupted or killed.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { backfill } from '../../src/backfill/backfill.js';
import { useLab } from '../support/lab.js';
import { addPlan, event, events, FILLED, history, ID, MAY, PLAN, state, UNFILLED } from './history.js';

const lab = useLab();

const SWAP = /REPLACE PARTITION/;
const FULL_DISK = 'Code: 243. DB::Exception: The disk is full. (NOT_ENOUGH_SPACE)';
const command = (...more) => ['backfill', '--topic', lab.topic, '--execute', ...more];
const execute = (options = {}) => backfill({ url: lab.engine.url, all: true, execute: true, ...options });

/** Runs `act` once, before the first statement that matches. */
function before(pattern, act) {
  lab.engine.intercept = (sql, request) => {
    if (!pattern.test(sql)) return;
    lab.engine.intercept = () => {};
    return act(request);
  };
}

async function expectConsuming() {
  await lab.produce([event(9000)]);
  await lab.eventually('SELECT uniqExact(id) FROM lake.events WHERE id = 9000', 1);
}

test.each([
  ['the load time', 'sent_at, loaded_at'],
  ['no load time, and a time of its own', 'sent_at, nowInBlock() AS loaded_at'],
])('a partition that is being written loses nothing, in a target with %s', async (_, times) => {
  await lab.flow({ id: 'Int64' }, { consumer: true, select: `SELECT ${ID}, ${times} FROM raw.events` });
  await lab.load(events(10, -10), { loadedAt: 'now() - 400' });
  const stop = lab.startProducer(event);
  await lab.eventually('SELECT count() > 10 FROM lake.events', 1);
  await addPlan(lab, `SELECT ${ID}, ${PLAN}, ${times} FROM raw.events`);
  lab.engine.intercept = (sql) => sleep(SWAP.test(sql) ? 600 : 30);
  const [preview] = (await execute({ execute: false })).flows;
  expect(preview.partitions.at(-1).status).toMatch(/ready|undecided/);
  const { stdout } = await lab.succeed(command('--all'));
  expect(stdout).toMatch(/consumer was paused for \d/);
  await lab.eventually('SELECT uniqExact(id) FROM lake.events', 10 + (await stop()));
  expect(await lab.count('lake.events WHERE plan IS NULL')).toBe(0);
  await lab.eventually('SELECT (SELECT count() FROM lake.events) = (SELECT count() FROM raw.events)', 1);
});

test.each([
  ['late event', 'now()'],
  ['row stamped behind the watermark', MAY],
])('a %s that lands just before the pause is kept', async (_, loadedAt) => {
  await history(lab, { consumer: true });
  before(/^DETACH/, () => lab.load([event(77)], { loadedAt, sentAt: MAY }));
  await execute();
  expect(await state(lab)).toBe('202405 26 26, 202406 20 20');
});

test("another writer's row or update that lands after the first comparison is kept", async () => {
  await history(lab, { consumer: true }, { note: ['String', null] });
  before(/^DETACH/, () =>
    lab.sql("ALTER TABLE lake.events UPDATE note = 'hot' WHERE id = 2 SETTINGS mutations_sync = 2"),
  );
  await execute({ all: false, partition: ['202405'] });
  expect(await lab.sql("SELECT id, plan FROM lake.events WHERE note = 'hot'")).toBe('2\tp2');
  before(/^DETACH/, () => lab.sql(`INSERT INTO lake.events (id, sent_at, loaded_at) VALUES (7000, ${MAY}, now())`));
  const { code, stderr } = await lab.drift(command('--all'));
  expect([code, await state(lab)]).toEqual([2, '202405 26 25, 202406 20 20']);
  expect(stderr).toMatch(/partition 202405 .*another writer/);
});

test("a second view's consumer is paused too, and only the partition with its rows is refused", async () => {
  await history(lab, { consumer: 'kafka_commit_every_batch = 1' });
  await lab.flow({ id: 'Int64' }, { name: 'other', consumer: true });
  await lab.sql(
    'CREATE MATERIALIZED VIEW raw.joint_mv TO lake.events AS SELECT 7000 AS id, sent_at, loaded_at FROM raw.other',
  );
  await lab.load([event(1)], { name: 'other', loadedAt: MAY });
  const definitions = await lab.definitions();
  const { partitions } = (await execute({ topic: ['lake.events'] })).flows.find(({ view }) => view === 'raw.events_mv');
  expect(partitions[0].reason).toMatch(/raw.joint_mv wrote them/);
  expect(lab.engine.statements.flatMap((sql) => /^DETACH TABLE IF EXISTS (\S+)/.exec(sql)?.[1] ?? [])).toEqual([
    'inbox.events_mv',
    'inbox.events',
    'inbox.other',
  ]);
  expect([await lab.definitions(), await state(lab)]).toEqual([definitions, '202405 26 0, 202406 20 20']);
});

test('Ctrl-C resumes the consumer and leaves no table', async () => {
  await history(lab, { consumer: true });
  const definitions = await lab.definitions();
  const child = lab.spawn(command('--all'));
  before(/^DETACH/, () => child.kill('SIGINT') && sleep(200));
  expect((await once(child, 'exit'))[0]).toBe(2);
  expect([await lab.definitions(), await state(lab)]).toEqual([definitions, UNFILLED]);
});

test('a swap that got no answer cannot land after the consumer has resumed', async () => {
  await history(lab, { consumer: true });
  before(SWAP, (request) => request.socket.destroy() && sleep(1000));
  expect((await execute()).failure).toMatch(/No answer/);
  const verbs = lab.engine.statements.flatMap((sql) => /REPLACE|^DROP|RESET|^ATTACH/.exec(sql)?.[0] ?? []);
  expect(verbs.slice(0, 5)).toEqual(['REPLACE', 'DROP', 'DROP', 'RESET', 'ATTACH']);
  await sleep(1000);
  expect(await state(lab)).toBe(UNFILLED);
});

test('a second backfill is refused while the first lives, and finishes once it is killed', async () => {
  await history(lab, { consumer: true });
  const definitions = await lab.definitions();
  const child = lab.spawn(command('--all'));
  const second = new Promise((resolve) =>
    before(SWAP, async () => {
      const result = await lab.drift(command('--all'));
      child.kill('SIGKILL');
      resolve(result);
      throw new Error(FULL_DISK);
    }),
  );
  expect(await second).toMatchObject({ code: 2, stderr: expect.stringMatching(/Another backfill of lake.events/) });
  const preview = await lab.succeed(['backfill', '--topic', lab.topic, '--all'], { user: 'reader' });
  expect(preview.stdout).toMatch(/running, or was cut off[\s\S]*202405 +25 +25 +ready +new values in plan/);
  expect((await lab.check(['--since', 'all'])).summary).toEqual(['broken-flow']);

  expect((await lab.succeed(command('--all'))).stdout).toMatch(/Cleaned up/);
  expect([await lab.definitions(), await state(lab)]).toEqual([definitions, FILLED]);
  await expectConsuming();
});

test('the command names what it needs, and the dependents that no change reaches', async () => {
  await history(lab);
  await lab.sql('CREATE MATERIALIZED VIEW lake.totals ENGINE = Memory AS SELECT count() AS n FROM lake.events');
  const refusal = async (...args) => {
    const { code, stderr } = await lab.drift(['backfill', '--execute', ...args]);
    return code === 2 && stderr;
  };
  expect(await refusal()).toMatch(/--partition ID or --all/);
  expect(await refusal('--all')).toMatch(/--writers-stopped/);
  expect(await refusal('--partition', '2024-05', '--writers-stopped')).toMatch(/The ids are: 202406, 202405/);
  const { stdout } = await lab.succeed(['backfill', '--execute', '--all', '--writers-stopped']);
  expect(stdout).toMatch(/Not touched.*lake.totals/);
  expect([await lab.count('lake.totals'), await state(lab)]).toEqual([0, FILLED]);
});

test('an insert that began before the fence is waited for, and kept', async () => {
  await history(lab, { consumer: true });
  let slow = null;
  before(/MODIFY SETTING/, async () => {
    slow = lab.sql(`INSERT INTO lake.events (id, sent_at, loaded_at) SELECT 7000 + sleep(1), ${MAY}, ${MAY}`);
    await lab.eventually("SELECT count() FROM system.processes WHERE query_kind = 'Insert' AND query LIKE '%7000%'", 1);
    await sleep(200);
  });
  await execute();
  await slow;
  expect(await state(lab)).toBe('202405 26 0, 202406 20 20');
});

test("the target's own limit on parts comes back as it was", async () => {
  const engine = 'MergeTree ORDER BY id SETTINGS max_parts_in_total = 5000, min_bytes_for_wide_part = 0';
  await history(lab, { consumer: true, engine });
  const definitions = await lab.definitions();
  await execute();
  expect([await lab.definitions(), await state(lab)]).toEqual([definitions, 'all 45 45']);
});

test('a partition that another client replaces with as many rows is not put back', async () => {
  await history(lab, { consumer: true });
  before(/^DETACH/, () =>
    lab.sql(
      'CREATE TABLE lake.fixed AS lake.events',
      "INSERT INTO lake.fixed SELECT * REPLACE (if(id = 2, 'by hand', plan) AS plan) FROM lake.events",
      "ALTER TABLE lake.events REPLACE PARTITION ID '202405' FROM lake.fixed",
    ),
  );
  await execute();
  expect([await lab.count("lake.events WHERE plan = 'by hand'"), await state(lab)]).toEqual([
    1,
    '202405 25 24, 202406 20 20',
  ]);
});

test('a flow that the config skips is left alone, also when it is named', async () => {
  await history(lab, { consumer: true });
  lab.write('drift.yaml', 'flows:\n  lake.events: { skip: true }\n');
  const { code, stderr } = await lab.drift(command('--all'));
  expect([code, stderr, await state(lab)]).toEqual([2, expect.stringMatching(/skip/), UNFILLED]);
});

test('a mutation that has not finished is not undone', async () => {
  await history(lab, { consumer: true });
  await lab.sql(
    'SYSTEM STOP MERGES lake.events',
    'ALTER TABLE lake.events DELETE WHERE id = 3 SETTINGS mutations_sync = 0',
  );
  expect((await execute()).flows[0].partitions[0].reason).toMatch(/mutation/);
});

test('a column that is added while the backfill runs keeps its values', async () => {
  await history(lab);
  before(/^CREATE TABLE \S+_lock/, () =>
    lab.sql(
      'ALTER TABLE lake.events ADD COLUMN note String',
      "ALTER TABLE lake.events UPDATE note = 'hot' WHERE id = 2 SETTINGS mutations_sync = 2",
    ),
  );
  expect((await execute({ writersStopped: true })).flows[0].partitions[0].reason).toMatch(/does not know/);
  expect(await lab.count("lake.events WHERE note = 'hot'")).toBe(1);
});

test('a migration and a backfill do not resume the consumer under each other', async () => {
  await history(lab, { consumer: true });
  await lab.load([{ ...event(50), tier: 'gold' }]);
  const [file] = (await lab.plan(['--strategy', 'pause'])).up;
  let verified = null;
  before(/^CREATE TABLE \S+ AS/, async () => {
    verified = await lab.drift(['verify', file]);
    await lab.sql('DETACH TABLE inbox.events PERMANENTLY SYNC');
  });
  const { partitions } = (await execute({ all: false, partition: ['202405'] })).flows[0];
  expect([verified.code, verified.stdout + verified.stderr]).toEqual([
    1,
    expect.stringMatching(/backfill of this flow is running/),
  ]);
  expect(partitions[0].reason).toMatch(/something else has detached/);
  expect(await lab.count("system.tables WHERE engine = 'Kafka'")).toBe(0);
  await lab.apply([file]);
});
