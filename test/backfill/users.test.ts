// Users with fewer rights, on an engine that enforces grants and row policies.
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { backfill } from '../../src/backfill/backfill.js';
import { openEmbedded } from '../../src/clickhouse/embedded.js';
import { useLab } from '../support/lab.js';
import { grantsOf } from '../support/users.js';
import { MAY, SELECT } from './history.js';

const lab = useLab({ consumes: false });

const withGrants = (grants) => `<grants>${grants.map((grant) => `<query>${grant}</query>`).join('')}</grants>`;

/** Opens the test's data folder for a user with these entries in users.xml, and serves it over HTTP. */
async function as(entries, work) {
  const login = '<password></password><networks><ip>::/0</ip></networks><profile>default</profile>';
  const users = lab.write(
    'users.xml',
    `<clickhouse><profiles><default/></profiles><users><default>${login}${entries}</default></users></clickhouse>`,
  );
  const config = lab.write(
    'config.xml',
    `<clickhouse>${entries && `<users_config>${users}</users_config>`}<message_queue_disable_insertion>1</message_queue_disable_insertion>
      <named_collections><kafka><kafka_broker_list>${lab.broker}</kafka_broker_list></kafka></named_collections></clickhouse>`,
  );
  const folder = join(lab.folder, 'data');
  mkdirSync(folder, { recursive: true });
  const engine = await openEmbedded({ folder, args: [`--config-file=${config}`] });
  const statements = [];
  const server = createServer(async (request, response) => {
    statements.push(await text(request));
    await engine.execute(statements.at(-1)).then(
      (answer) => response.end(answer),
      (error) => response.writeHead(500).end(error.match(/Code: .*/s)[0]),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  try {
    return await work({ engine, statements, run: (execute) => backfill({ url, all: true, execute }) });
  } finally {
    server.close();
    await engine.close();
  }
}

async function setUp() {
  await lab.flow({ id: 'Int64', plan: ['Nullable(String)', null] }, { consumer: true });
  const definitions = (await lab.definitions()).split('\n');
  await as('', async ({ engine }) => {
    for (const sql of [
      ...['inbox', 'raw', 'lake'].map((name) => `CREATE DATABASE ${name}`),
      ...definitions.toSorted((left, right) => left.includes(' VIEW ') - right.includes(' VIEW ')),
      `INSERT INTO raw.events SELECT concat('{"plan":"p","id":', toString(number), '}'), '', 0, number, ${MAY}, ${MAY} FROM numbers(8)`,
      `ALTER TABLE raw.events_mv MODIFY QUERY ${SELECT}`,
    ])
      await engine.execute(sql);
  });
}

const stored = () =>
  as('', ({ engine }) =>
    engine.rows('SELECT toUInt8(count()) AS rows, toUInt8(count(plan)) AS filled FROM lake.events'),
  );
const writes = (statements) => statements.filter((sql) => /^(CREATE|INSERT|DETACH|ALTER)/.test(sql));

test('a row policy on the target or the source is refused, in the preview too', async () => {
  await setUp();
  for (const database of ['lake', 'raw']) {
    const policy = `<databases><${database}><events><filter>toSecond(sent_at) = 0</filter></events></${database}></databases>`;
    await as(policy, async ({ run, statements }) => {
      for (const execute of [false, true])
        expect((await run(execute)).flows[0].refusal).toMatch(`a row policy hides rows of ${database}.events`);
      expect(writes(statements)).toEqual([]);
    });
  }
});

test('the documented grants are enough, and one fewer is named before anything changes', async () => {
  await setUp();
  await as(withGrants(grantsOf('drift_reader')), async ({ run }) => {
    expect((await run(false)).flows[0].partitions).toMatchObject([{ status: 'ready', changed: ['plan'] }]);
  });
  const grants = grantsOf('drift_migrator');
  await as(withGrants(grants.map((grant) => grant.replace(', ALTER SETTINGS', ''))), async ({ run, statements }) => {
    await expect(run(true)).rejects.toThrow(/GRANT ALTER SETTINGS ON lake.events/);
    expect(writes(statements)).toEqual([]);
  });
  await as(withGrants(grants), async ({ run }) => expect((await run(true)).failure).toBeNull());
  expect(await stored()).toEqual([{ rows: 8, filled: 8 }]);
});
