import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { piecesOf } from './support/changes.js';
import { useLab } from './support/lab.js';

const lab = useLab({ consumes: false });
const FIXTURES = fileURLToPath(new URL('../migrations-fixtures', import.meta.url));

/** The guard names the engine's release, which must not make an upgrade of it change every case. */
const migrationIn = (path) => readFileSync(path, 'utf8').replaceAll(/(?<=version\(\), ')[\d.]+/g, 'RELEASE');

async function findings() {
  const { findings } = await lab.check();
  // This engine's consumers are switched off, which is no part of a case.
  const lines = findings
    .filter(({ rule }) => rule !== 'broken-flow')
    .map(({ severity, rule, count, message }) => `  ${severity} ${rule} (${count}): ${message}\n`);
  return lines.join('') || '  nothing\n';
}

test.each(readdirSync(FIXTURES))('%s', async (name) => {
  const path = (file) => join(FIXTURES, name, file);
  const options = existsSync(path('options.txt')) ? readFileSync(path('options.txt'), 'utf8').trim().split(/\s+/) : [];
  const load = () =>
    lab.sql(`INSERT INTO raw.events (message) FORMAT LineAsString\n${readFileSync(path('messages.ndjson'), 'utf8')}`);
  const view = () => lab.sql("SELECT as_select FROM system.tables WHERE database = 'raw' AND name = 'events_mv'");
  await lab.sql(...piecesOf(path('schema.sql')));
  await load();
  const [before, oldView] = [await findings(), await view()];

  const { up, down } = await lab.mend(options);
  await expect(migrationIn(up[0])).toMatchFileSnapshot(path('up.sql'));
  await expect(migrationIn(down[0])).toMatchFileSnapshot(path('down.sql'));
  await expect(`Before:\n${before}After:\n${await findings()}`).toMatchFileSnapshot(path('report.txt'));
  expect((await lab.plan()).up).toEqual([]);

  await lab.apply(down);
  expect(await view()).toBe(oldView);
  await load();
});
