import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { withDeployment } from '../../src/catalog/deployment.js';
import { loadTimeOf } from '../../src/catalog/load-time.js';
import { handleOf, namesOf, selectChains } from '../../src/catalog/select.js';
import { fullName } from '../../src/model/table.js';
import { quoteName } from '../../src/sql/quote.js';
import { times, useLab } from '../support/lab.js';

const lab = useLab();

async function discover(...statements) {
  await lab.sql(...statements);
  return withDeployment(lab.asReader(), async ({ catalog }) => catalog);
}
/** Each chain as `topic source view target`, with `-` for a missing link. */
const chains = (catalog, topics) =>
  selectChains(catalog, topics).map((chain) =>
    Object.values(namesOf(chain))
      .map((name) => name ?? '-')
      .join(' '),
  );

const table = (name, columns = 'm String') => `CREATE TABLE ${name} (${columns}) ENGINE = Memory`;
const kafka = (name, topics = 't', columns = 'm String', format = 'RawBLOB') =>
  `CREATE TABLE ${name} (${columns}) ENGINE = Kafka(kafka)
    SETTINGS kafka_topic_list = '${topics}', kafka_group_name = '${lab.topic}', kafka_format = '${format}'`;
const view = (name, target, select) => `CREATE MATERIALIZED VIEW ${name} TO ${target} AS ${select}`;
const ID = "JSONExtractInt(m, 'id') AS id";
const PARSED = [table('raw.e'), table('lake.e', 'id Int64'), view('raw.v', 'lake.e', `SELECT ${ID} FROM raw.e`)];

test('names may hold anything', async () => {
  const database = quoteName('my-db ü');
  const [source, target, name] = ['TO', 'a.b`c', 'AS (x); --'].map((one) => `${database}.${quoteName(one)}`);
  const catalog = await discover(
    `CREATE DATABASE ${database}`,
    table(source),
    table(target, 'id Int64'),
    view(name, target, `SELECT ${ID} FROM ${source}`),
  );
  expect(chains(catalog, ['a.b`c'])).toEqual(['- my-db ü.TO my-db ü.AS (x); -- my-db ü.a.b`c']);
});

test('a view with no TO writes to its inner table, and goes by its own name', async () => {
  const catalog = await discover(
    table('raw.e'),
    `CREATE MATERIALIZED VIEW lake.v ENGINE = MergeTree ORDER BY id AS SELECT ${ID} FROM raw.e`,
    'CREATE MATERIALIZED VIEW lake.total ENGINE = Memory AS SELECT count() AS n FROM lake.v',
  );
  const [flow, ...others] = catalog.flows;
  expect([flow.target.name, flow.mapping.ownsTarget, others]).toEqual([
    expect.stringMatching(/^\.inner_id\./),
    true,
    [],
  ]);
  expect(chains(catalog)).toEqual(['- raw.e lake.v lake.v']);
  expect([handleOf(flow, catalog), flow.dependents.map((link) => link.view.name)]).toEqual(['v', ['total']]);
});

test('a MySQL database that is down hides no flow, even where a view reads it', async () => {
  const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  const catalog = await discover(
    ...PARSED,
    'CREATE DATABASE crm',
    table('crm.copy', 'id Int64'),
    table('lake.known', 'id Int64'),
    view('lake.match', 'lake.known', 'SELECT id FROM lake.e WHERE id IN (SELECT id FROM crm.copy)'),
    'DROP DATABASE crm SYNC',
    `ATTACH DATABASE crm ENGINE = MySQL('127.0.0.1:${server.address().port}', 'crm', 'nobody', '')`,
  );
  expect(chains(catalog)).toEqual(['- raw.e raw.v lake.e']);
});

test('a Distributed table and its local table are one link', async () => {
  const catalog = await discover(
    kafka('inbox.e'),
    table('raw.e'),
    'CREATE TABLE raw.all AS raw.e ENGINE = Distributed(solo, raw, e, rand())',
    table('lake.e', 'id Int64'),
    'CREATE TABLE lake.all AS lake.e ENGINE = Distributed(solo, lake, e, id)',
    view('raw.v', 'lake.all', `SELECT ${ID} FROM raw.e`),
    view('inbox.v', 'raw.all', 'SELECT m FROM inbox.e'),
    'CREATE MATERIALIZED VIEW lake.total ENGINE = Memory AS SELECT count() AS n FROM lake.e',
  );
  expect(chains(catalog)).toEqual(['t raw.e raw.v lake.all']);
  expect([catalog.flows[0].storage.name, catalog.flows[0].dependents.length]).toEqual(['e', 1]);
});

test('a Buffer in front of a table is one link with it', async () => {
  const catalog = await discover(
    kafka('inbox.e'),
    ...PARSED,
    'CREATE TABLE raw.buffered AS raw.e ENGINE = Buffer(raw, e, 1, 1, 2, 1, 2, 1, 2)',
    view('inbox.v', 'raw.buffered', 'SELECT m FROM inbox.e'),
  );
  expect(chains(catalog)).toEqual(['t raw.e raw.v lake.e']);
});

test('relays are passed through, also one that lifts a field out', async () => {
  const catalog = await discover(
    kafka('inbox.e'),
    table('raw.first', 'm String, kind String'),
    table('raw.e'),
    table('lake.e', 'id Int64, n Int64'),
    view('raw.v', 'lake.e', `SELECT ${ID}, JSONExtractInt(m, 'n') AS n FROM raw.e`),
    view('raw.route', 'raw.e', "SELECT m FROM raw.first WHERE kind = 'a'"),
    view('inbox.v', 'raw.first', "SELECT m, JSONExtractString(m, 'kind') AS kind FROM inbox.e"),
  );
  expect(chains(catalog)).toEqual(['t raw.e raw.v lake.e']);
  expect(catalog.flows[0].intake.consumers[0].view.name).toBe('v');
});

test('flows on one source are siblings, and those into one target are other writers', async () => {
  const catalog = await discover(...PARSED, view('raw.w', 'lake.e', `SELECT ${ID} FROM (SELECT * FROM raw.e)`));
  const related = catalog.flows.map(({ siblings, otherWriters }) => [siblings[0].view.name, otherWriters[0].name]);
  expect(related).toEqual([
    ['w', 'w'],
    ['v', 'v'],
  ]);
});

test('a typed Kafka table is the source of its own flow', async () => {
  const catalog = await discover(
    `CREATE TABLE inbox.e (id Int64) ENGINE = Kafka('${lab.broker}', 'a, b', '${lab.topic}', 'JSONEachRow')`,
    table('lake.e', 'id Int64'),
    view('inbox.v', 'lake.e', 'SELECT * FROM inbox.e'),
  );
  expect(chains(catalog, ['b'])).toEqual(['a,b inbox.e inbox.v lake.e']);
  expect(catalog.flows[0].intake.consumers[0]).toMatchObject({ view: null, format: 'JSONEachRow' });
});

test('a topic answers to its name with and without macros', async () => {
  const catalog = await discover(
    kafka('inbox.e', '{stage}_{table}'),
    ...PARSED,
    view('inbox.v', 'raw.e', 'SELECT m FROM inbox.e'),
  );
  for (const topic of ['test_e', '{stage}_{table}', 'e', 'lake.e'])
    expect(chains(catalog, [topic])).toEqual(['test_e raw.e raw.v lake.e']);
  expect(() => chains(catalog, ['tset_e'])).toThrow('Nearest: test_e');
});

test.each([
  ['DROP VIEW inbox.v SYNC', ['- raw.e raw.v lake.e', 't - - -'], /no view reads inbox.e/],
  ['DROP VIEW raw.v SYNC', ['t raw.e - -'], /no view reads raw.e/],
  ['DROP TABLE lake.e SYNC', ['t raw.e raw.v -'], /lake.e, which is missing/],
  ['DROP TABLE raw.e SYNC', ['t - raw.v lake.e'], /raw.e, which is missing/],
])('%s breaks the chain', async (statement, expected, problem) => {
  const catalog = await discover(
    kafka('inbox.e'),
    ...PARSED,
    view('inbox.v', 'raw.e', 'SELECT m FROM inbox.e'),
    statement,
  );
  expect([chains(catalog), catalog.broken[0].problem]).toEqual([expected, expect.stringMatching(problem)]);
});

test('a streams view whose Kafka table is gone is stranded', async () => {
  const catalog = await discover(
    kafka('inbox.e'),
    ...PARSED,
    view('inbox.v', 'raw.e', 'SELECT m FROM inbox.e'),
    'DROP TABLE inbox.e SYNC',
  );
  expect(catalog.flows.map(({ intake }) => intake.strandedViews.map(fullName))).toEqual([['inbox.v']]);
});

test('plain views, scheduled views and copies are no flows; a view that cannot be parsed is one', async () => {
  const catalog = await discover(
    table('raw.e'),
    table('lake.e', 'id Int64'),
    table('lake.copy'),
    `CREATE VIEW raw.plain AS SELECT ${ID} FROM raw.e`,
    `CREATE MATERIALIZED VIEW raw.daily REFRESH EVERY 1 DAY APPEND TO lake.e AS SELECT ${ID} FROM raw.e`,
    view('raw.copier', 'lake.copy', 'SELECT m FROM raw.e'),
    view('raw.v', 'lake.e', `SELECT ${ID} FROM (SELECT * EXCEPT ('^_') FROM raw.e)`),
  );
  expect(chains(catalog)).toEqual(['- raw.e raw.v lake.e']);
});

test('a view that feeds its own source is not followed for ever', async () => {
  const catalog = await discover(...PARSED, view('lake.back', 'raw.e', "SELECT '' AS m FROM lake.e WHERE 0"));
  expect(chains(catalog)).toEqual(['- raw.e raw.v lake.e']);
});

test.each([
  ['sent DateTime, got DateTime64(3) MATERIALIZED now64(3)', 'got'],
  ["sent DateTime, got DateTime DEFAULT toTimeZone(now(), 'UTC')", 'got'],
  ['sent DateTime, day Date DEFAULT today(), got DateTime DEFAULT nowInBlock()', 'got'],
  ['sent DateTime, expires DateTime DEFAULT now() + 60, read DateTime ALIAS now()', 'sent'],
  ['sent DateTime, expires DateTime DEFAULT addDays(now(), 30)', 'sent'],
])('the load time among %s', async (columns, expected) => {
  const { tables } = await discover(
    `CREATE TABLE raw.e (${columns}) ENGINE = MergeTree PARTITION BY toDate(sent) ORDER BY ()`,
  );
  expect(loadTimeOf(tables[0]).name).toBe(expected);
});

test('a table that comes or goes while the catalog is read is there whole, or not at all', async () => {
  await lab.flow({ id: 'Int64' });
  let isReading = true;
  const changes = times(4, async (index) => {
    while (isReading) {
      await lab.sql(
        `CREATE TABLE lake.passing${index} (size UInt64) ENGINE = MergeTree ORDER BY size`,
        `CREATE MATERIALIZED VIEW lake.passing${index}_mv TO lake.passing${index} AS SELECT id AS size FROM lake.events`,
        `DROP VIEW lake.passing${index}_mv`,
        `DROP TABLE lake.passing${index} SYNC`,
      );
    }
  });
  try {
    for (let reading = 0; reading < 40; reading++) {
      const catalog = await discover();
      expect(catalog.flows.map(({ target }) => fullName(target))).toEqual(['lake.events']);
      expect(catalog.tables.filter(({ definition }) => definition.heading === '')).toEqual([]);
    }
  } finally {
    isReading = false;
    await Promise.all(changes);
  }
});
