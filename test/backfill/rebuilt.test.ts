import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { piecesOf } from '../support/changes.js';
import { times, useLab } from '../support/lab.js';

const lab = useLab({ consumes: false });
const BIG = 6_000_000_000;
const BACKFILL = ['backfill', '--all', '--execute', '--writers-stopped'];

async function withLostKeys() {
  await lab.flow({ id: 'UInt32', n: 'Int64', email: 'String' }, { engine: 'MergeTree ORDER BY id' });
  await lab.load(times(10, (n) => ({ id: n < 8 ? n + 1 : BIG + n, n, email: `u${n}` })));
}

const mutate = (command) => lab.sql(`ALTER TABLE lake.events ${command} SETTINGS mutations_sync = 1`);

test('an UPDATE and a DELETE from before a rebuild stay done', async () => {
  await withLostKeys();
  await mutate("UPDATE email = '' WHERE n = 2");
  await mutate('DELETE WHERE n = 3');
  const { up } = await lab.mend(['--rebuild']);
  expect((await lab.check()).find('row-gap').fix).toContain('a DELETE on record');
  expect((await lab.drift(BACKFILL)).stdout).toContain('undoes the DELETE that is on record');
  await lab.sql('ALTER TABLE raw.events DELETE WHERE position(message, \'"u3"\') SETTINGS mutations_sync = 1');
  await lab.succeed(BACKFILL);
  expect(await lab.sql("SELECT count(), max(id), groupArrayIf(n, email = '') FROM lake.events")).toBe(
    `9\t${BIG + 9}\t[2]`,
  );

  // A runner's third run would drop the table that has the record.
  await lab.sql(...piecesOf(up[0]));
  await expect(lab.sql(...piecesOf(up[0]))).rejects.toThrow('has the record of an UPDATE');
});

test.each([
  ['runs', null],
  ['stops at an UPDATE that came after the plan', "UPDATE email = '' WHERE n = 4"],
])('a backfill that was written with the rebuild %s', async (_, later) => {
  await withLostKeys();
  await mutate("UPDATE email = '' WHERE n = 2");
  const { up, out } = await lab.plan(['--rebuild', '--backfill']);
  if (later) await mutate(later);
  await lab.apply(up);
  const [file] = readdirSync(join(out, 'backfill'));
  const running = lab.sql(...piecesOf(join(out, 'backfill', file)));
  if (later) await expect(running).rejects.toThrow('has had an UPDATE');
  else await running;
  expect(await lab.sql("SELECT max(id), countIf(email = '') FROM lake.events")).toBe(later ? '8\t2' : `${BIG + 9}\t1`);
});
