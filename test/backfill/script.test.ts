// `drift plan --backfill`: the files do what `--execute` does, and their guards stop them where it would refuse.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { useLab } from '../support/lab.js';
import {
  addPlan,
  behindTheView,
  event,
  FILLED,
  loadHistory,
  MAY,
  mutateIn,
  PLAN,
  SELECT,
  state,
  UNFILLED,
} from './history.js';

const lab = useLab();

async function migrate() {
  const { out } = await lab.mend(['--since', 'all', '--backfill']);
  const folder = join(out, 'backfill');
  return readdirSync(folder)
    .sort()
    .map((name) => join(folder, name));
}

test('the files fill every partition, with retries, kept values and rows that came after the plan', async () => {
  await lab.flow({ id: 'Int64', note: ['String', null] }, { consumer: true });
  await loadHistory(lab);
  await behindTheView(lab, "INSERT INTO raw.events SELECT * FROM raw.events WHERE message LIKE '%p101%'");
  await lab.sql("ALTER TABLE lake.events UPDATE note = 'hot' WHERE id = 2 SETTINGS mutations_sync = 2");
  const files = await migrate();
  await lab.load([event(77)], { loadedAt: 'now()', sentAt: MAY });
  const definitions = await lab.definitions();
  await lab.apply(files);
  expect([await state(lab), await lab.definitions()]).toEqual(['202405 26 26, 202406 20 20', definitions]);
  expect(await lab.sql("SELECT id FROM lake.events WHERE note = 'hot'")).toBe('2');
});

test('a guard stops a file whose source has expired, and the file runs again once it is back', async () => {
  await lab.flow({ id: 'Int64' });
  await loadHistory(lab);
  const files = await migrate();
  await lab.sql("ALTER TABLE raw.events DETACH PARTITION ID '202405'");
  expect([(await lab.drift(['apply', files[0]])).code, await state(lab)]).toEqual([2, UNFILLED]);
  await lab.sql("ALTER TABLE raw.events ATTACH PARTITION ID '202405'");
  await lab.apply(files);
  expect(await state(lab)).toBe(FILLED);
});

test('a file names the columns that it changes, mends losses, keeps an update, and holds no value', async () => {
  const columns = { id: 'Int64', size: ['UInt8', "JSONExtractInt(message, 'size')"], owner: 'String', mail: 'String' };
  await lab.flow(columns, { consumer: true, engine: 'MergeTree PARTITION BY owner ORDER BY id' });
  await lab.load(
    [1, 2, 3].map((id) => ({ ...event(id), size: 300 + id, owner: 'Quentin', mail: `m${id}` })),
    { loadedAt: MAY },
  );
  await mutateIn(lab, 'lake.events', "UPDATE mail = '' WHERE owner = 'Quentin' AND id = 2");
  const files = await migrate();
  const text = readFileSync(files[0], 'utf8');
  expect(text).toMatch(/but these:\n-- +size\n-- +plan\n.*stay in:\n-- +mail\n/);
  expect(text + files).not.toMatch(/Quentin/);
  await lab.apply(files);
  expect(await lab.sql('SELECT size, mail, plan FROM lake.events ORDER BY id')).toBe(
    '301\tm1\tp1\n302\t\tp2\n303\tm3\tp3',
  );
});

test.each([
  ['an update', 'UPDATE id = 0 WHERE id = 2', /an UPDATE or a DELETE since/],
  ['a longer TTL', 'MODIFY TTL toDate(sent_at) + INTERVAL 60 YEAR', /TTL has changed/],
])('a file stops before the pause after %s', async (_, command, problem) => {
  await lab.flow(
    { id: 'Int64' },
    { consumer: true, engine: 'MergeTree ORDER BY sent_at TTL toDate(sent_at) + INTERVAL 50 YEAR' },
  );
  await loadHistory(lab);
  const [file] = await migrate();
  await mutateIn(lab, 'lake.events', command);
  lab.engine.statements.length = 0;
  expect(await lab.drift(['apply', file])).toMatchObject({ code: 2, stderr: expect.stringMatching(problem) });
  expect(lab.engine.statements.join()).not.toMatch(/DETACH TABLE/);
});

test('a file says why it stops where the source no longer gives a stored row', async () => {
  await lab.flow({ id: 'Int64' });
  await loadHistory(lab);
  await mutateIn(lab, 'raw.events', "DELETE WHERE JSONExtractInt(message, 'id') = 2");
  const [file] = await migrate();
  const { code, stderr } = await lab.drift(['apply', file]);
  expect([code, stderr, await state(lab)]).toEqual([
    2,
    expect.stringMatching(/does not give the stored rows/),
    UNFILLED,
  ]);
});

test('a flow that cannot be backfilled still gets its migration, with the reason', async () => {
  await lab.flow({ id: 'Int64' }, { engine: 'SummingMergeTree ORDER BY sent_at' });
  await loadHistory(lab);
  const { up, stdout } = await lab.plan(['--since', 'all', '--backfill']);
  expect(up).toHaveLength(1);
  expect(stdout).toMatch(/--backfill: no SQL was written.*add up to totals/);
});

test('a file does not undo a later change to the view or the target', async () => {
  await lab.flow({ id: 'Int64' });
  await loadHistory(lab);
  const [file] = await migrate();
  const refusal = async () => (await lab.drift(['apply', file])).code;
  await lab.sql(
    'ALTER TABLE lake.events ADD COLUMN note String',
    "ALTER TABLE lake.events UPDATE note = 'hot' WHERE id = 2 SETTINGS mutations_sync = 2",
  );
  expect([await refusal(), await lab.count("lake.events WHERE note = 'hot'")]).toEqual([2, 1]);
  await lab.sql('ALTER TABLE lake.events DROP COLUMN note');
  await addPlan(lab, SELECT.replace(PLAN, "upper(JSONExtractString(message, 'plan')) AS plan"));
  expect([await refusal(), await state(lab)]).toEqual([2, UNFILLED]);
});
