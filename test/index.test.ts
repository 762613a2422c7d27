import { join } from 'node:path';
import { expect, test } from 'vitest';
import * as library from '../src/index.js';
import { summarize, times, useLab } from './support/lab.js';

const lab = useLab();

test('the library exports three functions', () => {
  expect(Object.keys(library).sort()).toEqual(['backfill', 'check', 'plan']);
});

test('check, plan and backfill mend a flow, and give data', async () => {
  await lab.flow({ id: 'Int64' });
  await lab.load(times(20, (id) => ({ id, tier: 'gold' })));
  const site = { url: lab.engine.url, topic: ['events'] };
  const findings = async () => summarize((await library.check(site)).flows[0].findings);
  expect(await findings()).toEqual(['new-field tier']);

  const [{ migration }] = (await library.plan({ ...site, out: join(lab.folder, 'migrations') })).flows;
  expect(migration.columns).toMatchObject([{ kind: 'add', name: 'tier', type: 'Nullable(String)' }]);
  await lab.apply(migration.files.filter((file) => file.endsWith('.up.sql')));

  const { flows } = await library.backfill({ ...site, all: true, execute: true, writersStopped: true });
  expect(flows[0].partitions).toMatchObject([{ status: 'rebuilt' }]);
  expect(await lab.count("lake.events WHERE tier = 'gold'")).toBe(20);
  expect(await findings()).toEqual([]);
});

test('a failure rejects, and leaves the exit code alone', async () => {
  await expect(library.check({ url: lab.engine.url, since: 'soon' })).rejects.toThrow('--since takes');
  expect(process.exitCode).toBeUndefined();
});
