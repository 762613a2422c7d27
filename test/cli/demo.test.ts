import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { order } from '../../src/cli/demo/shop.js';
import { times, useLab } from '../support/lab.js';

const lab = useLab();

test('the demo goes from drift to a clean check, whatever the folder holds, and leaves nothing', async () => {
  lab.write('drift.yaml', 'not: a config');
  const { stdout } = await lab.succeed(['demo'], { user: null, env: { TMPDIR: lab.folder } });
  const points = times(1000, (index) => JSON.parse(order(index)).points).reduce((sum, one) => sum + one);
  expect(stdout).toMatch(/value-loss[\s\S]*new-field[\s\S]*ADD COLUMN[\s\S]*lake.daily_points is rebuilt/);
  expect(stdout).toContain(`after   1,000 orders with ${points.toLocaleString('en-US')} points`);
  expect(stdout.split('$ drift check').at(-1)).toMatch(/1 ok/);
  expect(stdout).not.toContain(lab.folder);
  expect(readdirSync(lab.folder)).toEqual(['drift.yaml']);
});
