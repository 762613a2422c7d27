// The whole `drift apply` of a rebuild against a bare INSERT … SELECT of the same rows, in one run. ROWS sets the size.
import { expect, test } from 'vitest';
import { useLab } from '../test/support/lab.js';
import { seconds } from './seconds.js';

const ROWS = Number(process.env.ROWS ?? 40_000_000);
const BUDGET = 1.5;

const COLUMNS = {
  order_id: 'UInt32',
  buyer: 'Int64',
  session: 'String',
  status: 'LowCardinality(String)',
  total: 'Float64',
  gift: 'Bool',
  country: 'LowCardinality(String)',
};

const lab = useLab();

test(`a rebuild of ${ROWS} rows`, async () => {
  const engine = 'MergeTree PARTITION BY toYYYYMM(sent_at) ORDER BY (country, order_id)';
  await lab.flow(COLUMNS, { consumer: true, engine });
  await lab.load([{ order_id: 6e9, buyer: 1, session: 'a', status: 'new', total: 1.5, gift: true, country: 'PT' }]);
  await lab.sql(
    `INSERT INTO lake.events SELECT number, number % 80021, hex(sipHash64(number)), ['new', 'paid', 'sent'][number % 3 + 1],
      number % 9000 / 100, number % 7 = 0, ['PT', 'KE', 'JP'][number % 3 + 1], at,
      toDateTime('2024-01-03 00:00:00') + intDiv(number * 7600000, ${ROWS}) AS at FROM numbers_mt(${ROWS})`,
    'OPTIMIZE TABLE lake.events FINAL',
  );
  const { up } = await lab.plan(['--rebuild']);
  const definition = await lab.sql('SHOW CREATE TABLE lake.events');
  await lab.sql(definition.replace('lake.events', 'lake.bare').replace('UInt32', 'UInt64'));

  const bare = await seconds(() => lab.sql('INSERT INTO lake.bare SELECT * FROM lake.events'));
  await lab.sql('DROP TABLE lake.bare SYNC');
  const whole = await seconds(() => lab.apply(up));
  const ratio = whole / bare;
  console.log(`${ratio.toFixed(2)}x (${whole.toFixed(1)} s against ${bare.toFixed(1)} s)`);
  expect([(await lab.columns()).order_id, await lab.count('lake.events')]).toEqual(['UInt64', ROWS + 1]);
  expect(ratio).toBeLessThanOrEqual(BUDGET);
});
