import { expect, test } from 'vitest';
import { apply } from '../../src/apply/apply.js';
import { piecesOf } from '../support/changes.js';
import { useLab } from '../support/lab.js';

const lab = useLab();
const BIG = 6_000_000_000;

test('under a live producer, a failure at each statement in turn loses no row and doubles none', async () => {
  await lab.produce([{ id: BIG, seq: 0 }]);
  await lab.flow({ id: 'UInt32', seq: 'Int64' }, { consumer: true, engine: 'MergeTree ORDER BY id' });
  await lab.sql(
    'CREATE TABLE lake.total (n Int64) ENGINE = SummingMergeTree ORDER BY ()',
    'CREATE MATERIALIZED VIEW lake.total_mv TO lake.total AS SELECT countIf(seq > 0) AS n FROM lake.events',
  );
  await lab.eventually('SELECT count() FROM lake.events', 1);
  const [file] = (await lab.plan(['--rebuild'])).up;
  const steps = piecesOf(file).map((piece) => piece.replace(/^--.*\n/gm, '').trim());
  const stop = lab.startProducer((n) => ({ id: BIG + n, seq: n + 1 }));
  // A client that inserts beside the view has to get an error for each row that is not kept.
  let direct = 0;
  const insertDirectly = () =>
    lab.sql('INSERT INTO lake.events (id, seq) VALUES (1, -1)').then(
      () => direct++,
      (error) => expect(error.message).toContain('TOO_MANY_PARTS'),
    );

  const failed = [];
  for (const statement of steps.slice(steps.findIndex((sql) => sql.startsWith('DROP')))) {
    lab.engine.intercept = async (sql) => {
      if (sql !== statement || failed.includes(statement)) return;
      failed.push(statement);
      await insertDirectly();
      throw new Error('Code: 241. DB::Exception: out of memory. (MEMORY_LIMIT_EXCEEDED)');
    };
    await apply({ url: lab.engine.url, file }).catch((error) => expect(error.message).toMatch(/out of memory/));
    const before = direct;
    await insertDirectly();
    expect(direct, statement).toBe(before + 1);
  }
  lab.engine.intercept = () => {};
  await apply({ url: lab.engine.url, file });
  const sent = await stop();

  expect(failed.length).toBeGreaterThan(20);
  expect(await lab.sql("SELECT type FROM system.columns WHERE startsWith(table, '_drift') AND name = 'id'")).toBe(
    'UInt32',
  );
  await lab.eventually('SELECT uniqExactIf(seq, seq > 0) FROM lake.events', sent);
  // Delivery is at-least-once, so the raw table says how often each message came.
  await lab.eventually(
    `SELECT countIf(seq >= 0) - (SELECT count() FROM raw.events), countIf(seq > 0) - (SELECT sum(n) FROM lake.total),
      countIf(seq < 0), any(toTypeName(id)) FROM lake.events`,
    `0\t0\t${direct}\tUInt64`,
  );
});
