// The whole `drift backfill` process against a bare INSERT … SELECT of the same view, in one run. ROWS sets the size.
import { expect, test } from 'vitest';
import { useLab } from '../test/support/lab.js';
import { seconds } from './seconds.js';

const ROWS = Number(process.env.ROWS ?? 5_000_000);
const [BUDGET, LONGEST_PAUSE] = [1.5, 2];

const COLUMNS = {
  order_id: 'Int64',
  buyer: 'Int64',
  session: 'String',
  status: 'LowCardinality(String)',
  total: 'Float64',
  gift: 'Bool',
  country: 'LowCardinality(String)',
};
const MESSAGE = `concat('{"order_id":', toString(number), ',"buyer":', toString(number % 80021), ',"session":"',
  hex(sipHash64(number)), '","status":"', ['new', 'paid', 'sent'][number % 3 + 1], '","total":', toString(number % 9000 / 100),
  ',"gift":', if(number % 7, 'false', 'true'), ',"country":"', ['PT', 'KE', 'JP'][number % 3 + 1], '","coupon":"c', toString(number % 50), '"}')`;

const lab = useLab();

test(`a backfill of ${ROWS} rows`, async () => {
  await lab.flow(COLUMNS, { consumer: true });
  // Ninety days, in which one message in a hundred arrives two days late.
  await lab.sql(`INSERT INTO raw.events SELECT ${MESSAGE}, 'events', 0, number,
    at - if(number % 100, 1, 172800), toDateTime('2024-01-03 00:00:00') + intDiv(number * 7600000, ${ROWS}) AS at FROM numbers(${ROWS})`);
  const old = await lab.sql("SELECT as_select FROM system.tables WHERE database = 'raw' AND name = 'events_mv'");
  const select = old.replace('SELECT', "SELECT JSONExtract(message, 'coupon', 'Nullable(String)') AS coupon,");
  await lab.sql(
    'ALTER TABLE lake.events ADD COLUMN coupon Nullable(String) FIRST',
    `ALTER TABLE raw.events_mv MODIFY QUERY ${select}`,
    'OPTIMIZE TABLE raw.events FINAL',
    'OPTIMIZE TABLE lake.events FINAL',
    'CREATE TABLE lake.bare AS lake.events',
  );

  const bare = await seconds(() => lab.sql(`INSERT INTO lake.bare ${select}`));
  await lab.sql('DROP TABLE lake.bare SYNC');
  let stdout = '';
  const whole = await seconds(async () => {
    ({ stdout } = await lab.succeed(['backfill', '--all', '--execute']));
  });
  const pause = Number(/the longest ([\d.]+) s/.exec(stdout)[1]);
  const ratio = whole / bare;
  console.log(`${ratio.toFixed(2)}x (${whole.toFixed(1)} s against ${bare.toFixed(1)} s), longest pause ${pause} s`);
  expect(await lab.count('lake.events WHERE coupon IS NOT NULL')).toBe(ROWS);
  expect(ratio).toBeLessThanOrEqual(BUDGET);
  expect(pause).toBeLessThan(LONGEST_PAUSE);
});
