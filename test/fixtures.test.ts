import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FIXTURES, findingsIn, setUp } from './support/fixtures.js';
import { useLab } from './support/lab.js';

const lab = useLab({ consumes: false });

/** The guard names the engine's release, which must not make an upgrade of it change every case. */
const migrationIn = (path) => readFileSync(path, 'utf8').replaceAll(/(?<=version\(\), ')[\d.]+/g, 'RELEASE');

test.each(FIXTURES)('%s', async (name) => {
  const { path, load, source, options } = await setUp(lab, name);
  const views = () =>
    lab.sql("SELECT as_select FROM system.tables WHERE engine = 'MaterializedView' ORDER BY database, name");
  const [before, oldViews] = [await findingsIn(lab, source), await views()];

  const { up, down } = await lab.mend([...source, ...options]);
  await expect(migrationIn(up[0])).toMatchFileSnapshot(path('up.sql'));
  await expect(migrationIn(down[0])).toMatchFileSnapshot(path('down.sql'));
  await expect(`Before:\n${before}After:\n${await findingsIn(lab, source)}`).toMatchFileSnapshot(path('report.txt'));
  expect((await lab.plan(source)).up).toEqual([]);

  await lab.apply(down);
  expect(await views()).toBe(oldViews);
  await load();
});

/** The words that a shell makes of a command, without the first. */
const argumentsOf = (command) =>
  execFileSync('sh', ['-c', `printf '%s\\0' ${command}`], { encoding: 'utf8' })
    .split('\0')
    .slice(1, -1);

test.each(FIXTURES)('drift accepts every command that it prints for %s', async (name) => {
  const { source } = await setUp(lab, name);
  const { findings, stdout } = await lab.check(source);
  const printed = [
    ...findings.flatMap(({ fix, accept }) => [fix, accept]),
    JSON.parse(stdout).missingBaseline?.command,
  ];
  const commands = new Set(printed.filter((text) => text?.startsWith('drift ')));
  expect(commands.size).toBeGreaterThan(0);
  for (const command of commands) {
    const { code, stderr } = await lab.drift(argumentsOf(command));
    expect(code, `${command}\n${stderr}`).toBe(0);
    for (const folder of ['migrations', '.drift']) rmSync(join(lab.folder, folder), { recursive: true, force: true });
  }
});
