import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { piecesOf } from '../support/changes.js';
import { times, useLab } from '../support/lab.js';
import { previewAndRun } from './history.js';
import { addRollup } from './orders.js';

const lab = useLab({ consumes: false });
const BIG = 6_000_000_000;
const BACKFILL = ['backfill', '--all', '--execute', '--writers-stopped'];

async function withLostKeys() {
  const columns = { id: 'UInt32', n: 'Int64', email: 'String', hash: ['UInt64 MATERIALIZED sipHash64(id)', null] };
  await lab.flow(columns, { engine: 'MergeTree ORDER BY id' });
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
  expect(await lab.count('lake.events WHERE hash != sipHash64(id)')).toBe(0);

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

const WRAP = 2 ** 32;
const [WHOLE, CUT] = ['UInt64', 'UInt32'].map((type) => (name) => `to${type}(JSONExtractUInt(message, '${name}'))`);
const ZEROED = (name) => `toUInt64(JSONExtract(message, '${name}', 'UInt32'))`;

/** A target as a rebuild leaves it: the `early` messages went in through `lose`, and the `late` ones whole. */
async function afterRebuild(engine, { early, late = [], lose = CUT, isMerged = true, more = {}, rollup }) {
  const columns = (read) => ({ id: ['UInt64', read('id')], v: ['UInt64', read('v')], note: 'String', ...more });
  await lab.flow(columns(lose), { engine });
  if (rollup) await addRollup(lab, ...rollup);
  if (!isMerged) await lab.sql('SYSTEM STOP MERGES lake.events');
  const load = async (rows) => {
    for (const [id, v, note] of rows) await lab.load([{ id, v, note }], { loadedAt: "toDateTime('2024-05-20')" });
  };
  await load(early);
  const items = Object.entries(columns(WHOLE)).flatMap(([name, spec]) => {
    const [, sql = `JSONExtractString(message, '${name}')`] = [spec].flat();
    return sql ? `${sql} AS ${name}` : [];
  });
  await lab.sql(
    `ALTER TABLE raw.events_mv MODIFY QUERY SELECT ${items.join(', ')}, sent_at, loaded_at FROM raw.events`,
  );
  await load(late);
  if (isMerged) await lab.sql('OPTIMIZE TABLE lake.events FINAL');
}

const [A, B, C] = [
  [1, 1, 'a'],
  [WRAP + 1, 2, 'b'],
  [WRAP + 2, 3, 'c'],
];
const [NEWER, OLDER] = [
  [1, WRAP + 5, 'newer'],
  [1, 900, 'older'],
];

test.each([
  ['an id has wrapped onto another', '(v)', { early: [A, B] }, 1, [A, B]],
  ['ids have become 0, and are not merged yet', '', { early: [B, C], lose: ZEROED, isMerged: false }, 0, [B, C]],
  ['a row has been updated since, under its whole id', '(v)', { early: [[B[0], 1, 'x']], late: [B] }, 0, [B]],
  ['a version has wrapped and lost', '(v)', { early: [OLDER, NEWER] }, 1, [NEWER]],
])('a ReplacingMergeTree gets the right rows where %s', async (_, version, history, newRows, expected) => {
  await afterRebuild(`ReplacingMergeTree${version} ORDER BY (loaded_at, id)`, history);
  expect((await previewAndRun(lab, { allowNewRows: newRows > 0 })).may).toMatchObject({
    status: 'rebuilt',
    newRows,
    withheld: [],
  });
  expect(await lab.sql('SELECT id, v, note FROM lake.events ORDER BY id')).toBe(
    expected.map((row) => row.join('\t')).join('\n'),
  );
});

test('a rollup does not count again the rows that a merge had removed', async () => {
  const rollup = [
    'seen',
    '(id UInt64, n UInt64) ENGINE = SummingMergeTree ORDER BY id',
    'SELECT id, 1 AS n FROM lake.events',
  ];
  await afterRebuild('ReplacingMergeTree(v) ORDER BY id', { early: [A, B], rollup });
  const { stderr } = await lab.drift([...BACKFILL, '--allow-new-rows']);
  expect(stderr).toContain('--overwrite lake.seen');
  expect([await lab.count('lake.events'), await lab.sql('SELECT sum(n) FROM lake.seen')]).toEqual([2, '2']);
});

test('what is computed from a mended key follows it, unless it was updated', async () => {
  const more = { shard: ['UInt16', 'id % 1000'], bucket: ['UInt16 MATERIALIZED id % 100', null] };
  await afterRebuild('MergeTree ORDER BY (bucket, id)', { early: [A, B, C], more });
  await mutate("UPDATE shard = 7 WHERE note = 'c'");
  await previewAndRun(lab);
  expect(await lab.sql('SELECT id, shard, bucket FROM lake.events ORDER BY id')).toBe(
    `1\t1\t1\n${B[0]}\t297\t97\n${C[0]}\t7\t98`,
  );
});

test('partitions that exchange equally many rows are rebuilt together', async () => {
  const view = (read) => `SELECT ${read('id')} AS id, JSONExtractInt(message, 'n') AS n FROM raw.events`;
  await lab.flow(
    { id: 'UInt64', n: 'Int64' },
    { select: view(CUT), engine: 'MergeTree PARTITION BY id % 3 ORDER BY id' },
  );
  await lab.load(times(6, (n) => ({ id: WRAP + n + 1, n })));
  await lab.sql(`ALTER TABLE raw.events_mv MODIFY QUERY ${view(WHOLE)}`);
  await previewAndRun(lab);
  expect(await lab.sql(`SELECT count(), countIf(id = ${WRAP} + n + 1) FROM lake.events`)).toBe('6\t6');
});
