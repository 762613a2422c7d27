// The view that `scaffold --single-extract` writes against the one with a call for each column, in one run.
// ROWS sets the size.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readMigration, statementsOf } from '../src/catalog/folder/migration-files.js';
import { scaffold } from '../src/scaffold/scaffold.js';
import { useLab } from '../test/support/lab.js';
import { seconds } from './seconds.js';

const ROWS = Number(process.env.ROWS ?? 500_000);
const [ROUNDS, BUDGET] = [3, 0.6];

const MESSAGE = `concat('{"trip":"', hex(sipHash64(number)), '","rider":', toString(number % 90001), ',"driver":', toString(number % 7919),
  ',"city":"', ['Porto', 'Nairobi', 'Osaka'][number % 3 + 1], '","state":"', ['asked', 'riding', 'done'][number % 3 + 1],
  '","meters":', toString(number % 40000), ',"seconds":', toString(number % 3600), ',"fare":', toString(number % 900), '.25',
  ',"shared":', if(number % 5, 'false', 'true'), ',"app":"4.', toString(number % 30), '.0","seats":', toString(number % 4 + 1),
  ',"currency":"EUR","at":"', replaceOne(toString(toDateTime(1700000000 + number, 'UTC')), ' ', 'T'), 'Z"}')`;

const lab = useLab();

test(`ingesting ${ROWS} messages of 13 fields`, async () => {
  await lab.sql(`CREATE TABLE inbox.messages ENGINE = Memory AS SELECT ${MESSAGE} AS message FROM numbers(${ROWS})`);
  const sample = lab.write('sample.ndjson', await lab.sql('SELECT message FROM inbox.messages LIMIT 100'));
  const best = {};
  for (const name of ['many', 'single']) {
    const options = { topic: name, sample, out: join(lab.folder, name), targetDatabase: 'lake' };
    const { files } = await scaffold({ ...options, singleExtract: name === 'single' });
    // Without the consumer: the messages are inserted into the raw table.
    const statements = statementsOf(await readMigration(files[0]), 'up').map(({ sql }) => sql);
    await lab.sql(...statements.filter((sql) => !sql.includes('streams.')));
    best[name] = { view: Infinity, whole: Infinity };
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, times] of Object.entries(best)) {
      await lab.sql(`TRUNCATE TABLE raw.${name}`, `TRUNCATE TABLE lake.${name}`);
      times.whole = Math.min(
        times.whole,
        await seconds(() => lab.sql(`INSERT INTO raw.${name} (message) SELECT message FROM inbox.messages`)),
      );
      const select = await lab.sql(
        `SELECT as_select FROM system.tables WHERE database = 'raw' AND name = '${name}_mv'`,
      );
      times.view = Math.min(times.view, await seconds(() => lab.sql(`${select} FORMAT Null`)));
    }
  }
  const digest = (name) => lab.sql(`SELECT count(), sum(sipHash64(* EXCEPT _row_created)) FROM lake.${name}`);
  expect(await digest('single')).toBe(await digest('many'));
  const ratio = (part) => best.single[part] / best.many[part];
  const line = (part) =>
    `${best.single[part].toFixed(2)} s against ${best.many[part].toFixed(2)} s, ${ratio(part).toFixed(2)}×`;
  console.log(`the view alone: ${line('view')}\nthe whole insert: ${line('whole')}`);
  expect(ratio('view')).toBeLessThan(BUDGET);
});
