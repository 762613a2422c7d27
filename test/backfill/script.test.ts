// `drift plan --backfill`: the files do what `--execute` does, and their guards stop them where it would refuse.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { useLab } from '../support/lab.js';
import { addPlan, behindTheView, event, FILLED, loadHistory, MAY, PLAN, SELECT, state, UNFILLED } from './history.js';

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

test('a flow that cannot be backfilled still gets its migration, with the reason', async () => {
  await lab.flow({ id: 'Int64' }, { engine: 'SummingMergeTree ORDER BY sent_at' });
  await loadHistory(lab);
  const { up, stdout } = await lab.plan(['--since', 'all', '--backfill']);
  expect(up).toHaveLength(1);
  expect(stdout).toMatch(/--backfill: no SQL was written.*SummingMergeTree/);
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
