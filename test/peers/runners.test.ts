// goose and golang-migrate themselves, on what `plan` and `scaffold` write.
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { asTcpBlocks } from '../support/go-driver.js';
import { useLab } from '../support/lab.js';
import { RUNNERS, run } from './fetch.js';

const lab = useLab();

const COMMANDS = {
  goose: (url, folder, args) => run(join(RUNNERS, 'goose'), ['-dir', folder, 'clickhouse', url, ...args]),
  'golang-migrate': (url, folder, args) => run(join(RUNNERS, 'migrate'), [url, folder, ...args]),
};

/** Its keys hold what a runner splits at, or what its driver takes for a placeholder. */
const MESSAGE = { id: 1, 'a;\nb': 'one', 'why?': 'two', '@at': 'three', $1: 'four', "it's -- no comment": 'five' };
const STORED =
  "SELECT count() > 0 FROM lake.events WHERE countMatches(toString(tuple(*)), 'one|two|three|four|five') = 5";

const VERSION_TABLES = ['goose_db_version', 'schema_migrations'];

const definitions = async () => (await lab.definitions()).replace(/^CREATE TABLE default\..*\n?/gm, '');

/** It sends more than one, since a consumer takes up a changed view only with its next block. */
async function expectMessageStored() {
  const stop = lab.startProducer(() => MESSAGE);
  await lab.eventually(STORED, 1).finally(stop);
}

describe.each(Object.keys(COMMANDS))('%s', (runner) => {
  function runnerFor(folder) {
    lab.engine.encode = asTcpBlocks;
    onTestFinished(() => lab.sql(...VERSION_TABLES.map((name) => `DROP TABLE IF EXISTS default.${name} SYNC`)));
    return (...args) => COMMANDS[runner](`${lab.engine.url}/default`, folder, args);
  }

  test.each(['recreate', 'pause', 'online'])('runs %s up, again after a failure, and down', async (strategy) => {
    await lab.flow({ id: 'Int64' }, { consumer: true });
    await lab.load([{ ...MESSAGE, id: 0 }]);
    const before = await definitions();
    const migrate = runnerFor((await lab.plan(['--runner', runner, '--strategy', strategy])).out);
    lab.engine.intercept = (sql) => {
      if (/^ALTER TABLE lake/m.test(sql)) throw new Error('Code: 243. DB::Exception: Full. (NOT_ENOUGH_SPACE)');
    };
    await expect(migrate('up')).rejects.toThrow('NOT_ENOUGH_SPACE');
    lab.engine.intercept = () => {};
    if (runner === 'golang-migrate') await migrate('force', '-1');
    await migrate('up');
    await expectMessageStored();
    await migrate('down');
    expect(await definitions()).toBe(before);
  });

  test('stops at the guard of a stale migration', async () => {
    await lab.flow({ id: 'Int64' }, { consumer: true });
    await lab.load([MESSAGE]);
    const migrate = runnerFor((await lab.plan(['--runner', runner])).out);
    await lab.sql('ALTER TABLE raw.events_mv MODIFY QUERY SELECT 7 AS id FROM raw.events');
    const before = await definitions();
    await expect(migrate('up')).rejects.toThrow('FUNCTION_THROW_IF');
    expect(await definitions()).toBe(before);
  });

  test('runs a scaffold up and down', async () => {
    const place = [
      '--name',
      'events',
      '--streams-database',
      'inbox',
      '--target-database',
      'lake',
      '--group',
      lab.topic,
    ];
    const sample = lab.write('sample.ndjson', [MESSAGE]);
    await lab.succeed([
      'scaffold',
      '--topic',
      lab.topic,
      '--sample',
      sample,
      '--out',
      'm',
      '--runner',
      runner,
      ...place,
    ]);
    const migrate = runnerFor(join(lab.folder, 'm'));
    await migrate('up');
    await expectMessageStored();
    await migrate('down');
    expect(await definitions()).toBe('');
  });
});
