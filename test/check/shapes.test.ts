// The daily round on the flows that are not Kafka table, raw table, view.
import { existsSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { listFlows } from '../../src/catalog/list-flows.js';
import { accept } from '../../src/check/baseline/accept.js';
import { baselineFile } from '../../src/config/baseline.js';
import { check, plan } from '../../src/index.js';
import { piecesOf } from '../support/changes.js';
import { summarize, times, useLab } from '../support/lab.js';

const lab = useLab({ consumes: false });
afterEach(() => vi.unstubAllEnvs());

const configure = (flows) => lab.write('drift.yaml', JSON.stringify({ flows }));
function asReader(options) {
  const config = join(lab.folder, 'drift.yaml');
  if (!existsSync(config)) configure({});
  return lab.asReader({ config, ...options });
}
const sampleOf = (messages) => ({ sample: lab.write('sample.ndjson', messages) });

/** This engine's consumers are switched off, so what is said of them is left out. */
async function report(options) {
  const { flows } = await check(asReader(options));
  return flows.map((flow) => ({ ...flow, findings: flow.findings.filter(({ rule }) => rule !== 'broken-flow') }));
}
const found = async (options) =>
  (await report(options)).map(({ reason, findings }) => reason ?? summarize(findings).join(', '));

async function mend(options) {
  const { flows } = await plan(asReader({ out: join(lab.folder, 'migrations'), ...options }));
  const files = flows.flatMap(({ migration }) => migration?.files.filter((file) => file.endsWith('.up.sql')) ?? []);
  expect(files, JSON.stringify(flows.map(({ left }) => left))).not.toEqual([]);
  for (const file of files) await lab.sql(...piecesOf(file));
}

const kafka = (columns, format = 'JSONEachRow', more = '') =>
  `CREATE TABLE inbox.events (${columns}) ENGINE = Kafka(kafka)
    SETTINGS kafka_topic_list = '${lab.topic}', kafka_group_name = '${lab.topic}', kafka_format = '${format}'${more}`;
const target = (columns, name = 'events') =>
  `CREATE TABLE lake.${name} (${columns}) ENGINE = MergeTree ORDER BY tuple()`;
const view = (select) => `CREATE MATERIALIZED VIEW inbox.events_mv TO lake.events AS ${select}`;
const insert = (table, rows) =>
  lab.sql(`INSERT INTO ${table} FORMAT JSONEachRow ${rows.map((row) => JSON.stringify(row)).join('\n')}`);

describe('a chain', () => {
  const chain = async (middle = 'MergeTree ORDER BY tuple()') => {
    await lab.flow({ kind: 'String', part: ['String', "JSONExtractRaw(message, 'part')"] });
    await lab.sql(
      `CREATE TABLE lake.parts (size UInt8, spec String, loaded_at DateTime) ENGINE = ${middle}`,
      `CREATE MATERIALIZED VIEW lake.parts_mv TO lake.parts AS SELECT JSONExtractInt(part, 'size') AS size,
        JSONExtractRaw(part, 'spec') AS spec, loaded_at FROM lake.events WHERE kind = 'part'`,
      target('volts UInt8, loaded_at DateTime', 'specs'),
      `CREATE MATERIALIZED VIEW lake.specs_mv TO lake.specs AS SELECT JSONExtractInt(spec, 'volts') AS volts, loaded_at FROM lake.parts`,
    );
  };
  const messages = [
    { kind: 'part', part: { size: 1, spec: { volts: 400, amps: 2 } } },
    { kind: 'other', part: { size: 900 } },
  ];
  const atTheEnd = ['', '', 'new-field amps, value-loss volts'];

  test('is checked and mended at any depth, by the load time that its views hand on', async () => {
    await chain();
    await lab.load(messages, { sentAt: 'now() - 86400 * 9' });
    expect(await found()).toEqual(atTheEnd);
    await mend();
    expect([await found(), await lab.columns('specs')]).toEqual([
      ['', '', ''],
      expect.objectContaining({ amps: 'Nullable(Int64)' }),
    ]);
  });

  test('keeps its load time through a view that only copies rows', async () => {
    await lab.flow({ part: ['String', "JSONExtractRaw(message, 'part')"] });
    await lab.sql(
      target('part String, got DateTime', 'copy'),
      'CREATE MATERIALIZED VIEW lake.copy_mv TO lake.copy AS SELECT part, loaded_at AS got FROM lake.events',
      target('size UInt8', 'parts'),
      "CREATE MATERIALIZED VIEW lake.parts_mv TO lake.parts AS SELECT JSONExtractInt(part, 'size') AS size FROM lake.copy",
      `INSERT INTO lake.copy VALUES ('{"size":900}', now() - 86400 * 9)`,
    );
    await lab.load([{ part: { size: 1 } }]);
    expect(await found()).toEqual(['', '']);
  });

  test('gets a sample through the views before it', async () => {
    await chain();
    expect(await found(sampleOf(messages))).toEqual(atTheEnd);
  });

  test('is replayed from the raw table where a table on the way keeps nothing', async () => {
    await chain('Null');
    await lab.load(messages);
    expect(await found()).toEqual(atTheEnd);
  });

  test('takes the part of a schema that each link parses', async () => {
    await chain();
    const object = (properties) => ({ type: 'object', properties, required: Object.keys(properties) });
    const small = (maximum) => ({ type: 'integer', minimum: 0, maximum });
    const spec = object({ volts: small(400), amps: small(9) });
    const schema = lab.write(
      's.json',
      JSON.stringify(object({ kind: { type: 'string' }, part: object({ size: small(9), spec }) })),
    );
    expect(await found({ schema })).toEqual(atTheEnd);
  });

  test('takes a part that is missing or null for no malformed message', async () => {
    await chain();
    await lab.load([
      { kind: 'part', part: { size: 1, spec: { volts: 1 } } },
      { kind: 'part', part: { size: 1, spec: null } },
      { kind: 'part', part: { size: 1 } },
    ]);
    expect(await found()).toEqual(['', '', '']);
  });

  test('has no new field where a rollup only picks from what its source keeps', async () => {
    await lab.flow({ part: ['String', "JSONExtractRaw(message, 'part')"] });
    await lab.sql(`CREATE MATERIALIZED VIEW lake.sizes ENGINE = SummingMergeTree ORDER BY size
      AS SELECT JSONExtract(part, 'size', 'UInt8') AS size, count() AS n FROM lake.events GROUP BY size`);
    await lab.load([{ part: { size: 300, colour: 'red' } }]);
    expect(await found()).toEqual(['', 'value-loss size']);
  });
});

describe('a target that keeps the message', () => {
  const keeping = (tail = '') =>
    lab.sql(
      kafka('body String', 'JSONAsString'),
      target('floor UInt8, payload String, at DateTime, position UInt64'),
      view(
        `SELECT JSONExtractInt(body, 'floor') AS floor, body AS payload, now() AS at, _offset AS position FROM inbox.events ${tail}`,
      ),
      `INSERT INTO lake.events VALUES (44, '{"floor":300,"lift":true}', now(), 1), (1, '', now(), 2), (1, '{"old":1}', now() - 86400 * 2, 3)`,
    );

  test('is checked and mended from there, without the rows from before it kept any', async () => {
    await keeping();
    expect(await found()).toEqual(['new-field lift, value-loss floor']);
    await mend();
    expect(await found()).toEqual(['']);
  });

  test('says that it lacks what a filter leaves out, and takes that from KAFKA_BROKERS', async () => {
    await keeping("WHERE JSONHas(body, 'floor')");
    expect((await report())[0].notes).toContainEqual(expect.stringContaining("view's filter leaves out"));
    await lab.produce([{ floor: 1, stairs: 9 }]);
    vi.stubEnv('KAFKA_BROKERS', lab.broker);
    expect(await found()).toEqual(['new-field stairs']);
  });

  test.each([
    ['changed', "SELECT JSONExtractInt(body, 'floor') AS floor, lower(body) AS payload FROM inbox.events"],
    [
      'repeated',
      'SELECT JSONExtractInt(one) AS floor, body AS payload FROM inbox.events ARRAY JOIN JSONExtractArrayRaw(body) AS one',
    ],
  ])('does not keep it where it is %s', async (_, select) => {
    await lab.sql(kafka('body String', 'JSONAsString'), target('floor UInt8, payload String'), view(select));
    expect(await found()).toEqual([expect.stringMatching(/stores no messages.*KAFKA_BROKERS.*--brokers.*--sample/)]);
  });
});

describe('a table that parses its own column', () => {
  test('is mended by its defaults, and a field that the writer stores by name is not new', async () => {
    await lab.sql(
      target("body String, shop String, n UInt8 DEFAULT JSONExtractInt(body, 'n'), tag String DEFAULT '{\"a\":1}'"),
    );
    await insert('lake.events', [{ shop: 's', body: JSON.stringify({ shop: 's', n: 300, cart: { total: 1.5 } }) }]);
    expect(await found()).toEqual(['new-field cart, value-loss n']);
    await mend();
    await insert('lake.events', [{ body: JSON.stringify({ n: 301, cart: { total: 2.5 } }) }]);
    expect([await found(), await lab.sql('SELECT max(n), sum(cart_total) FROM lake.events')]).toEqual([[''], '301\t4']);
  });

  test('is a flow beside the views on it only where it converts a value', async () => {
    await lab.flow({ id: 'Int64' });
    await lab.sql("ALTER TABLE raw.events ADD COLUMN kind String MATERIALIZED JSONExtractString(message, 'kind')");
    expect((await listFlows(asReader())).uncovered.map(({ name }) => name)).toEqual(['raw.events']);
    await lab.sql("ALTER TABLE raw.events ADD COLUMN tenant UInt8 MATERIALIZED JSONExtractInt(message, 'tenant')");
    await lab.load([{ id: 1, kind: 'a', tenant: 300, zone: 'z' }]);
    expect((await found()).join(', ').split(', ').filter(Boolean).sort()).toEqual([
      'new-field zone',
      'value-loss tenant',
    ]);
  });
});

describe('a connector', () => {
  test('fills new columns by name, and a column with a default need not be in the message', async () => {
    await lab.sql(
      target(
        'id Int64, cents UInt32, place Tuple(city String), got DateTime DEFAULT now(), _offset UInt64, euros Float64 MATERIALIZED cents / 100',
      ),
    );
    const sale = {
      id: 1,
      cents: 5e9,
      place: { city: 'c', zip: 'z' },
      'paid-at': '2026-01-02T03:04:05Z',
      card: { brand: 'b' },
    };
    const options = { topic: ['lake.events'], ...sampleOf([sale]) };
    const [{ findings }] = await report(options);
    expect(findings.map(({ rule, path }) => `${rule} ${path?.join('.')}`).sort()).toEqual([
      'new-field card',
      'new-field paid-at',
      'new-field place.zip',
      'value-loss cents',
    ]);
    await mend(options);
    await insert('lake.events', [sale]);
    expect(await lab.sql('SELECT cents, place.zip, card.brand, `paid-at` FROM lake.events')).toBe(
      '5000000000\tz\tb\t2026-01-02T03:04:05Z',
    );
    expect(await found(options)).toEqual(['']);
  });

  test('loses the row that the table rejects, and a renamed key gets a column', async () => {
    await lab.sql(target('id Int64, host String'));
    configure({ 'lake.events': { topic: lab.topic } });
    await lab.produce(
      [...times(200, (id) => (id < 100 ? { id, host: 'h' } : { id, Host: 'h' })), { id: 'none', Host: 'h' }],
      { acks: 1 },
    );
    vi.stubEnv('KAFKA_BROKERS', lab.broker);
    const [{ findings }] = await report();
    expect(findings.find(({ rule }) => rule === 'view-throws').message).toBe(
      'the table rejects the row: its column id cannot take the value',
    );
    expect(findings.find(({ rule }) => rule === 'possible-rename').fix).toContain('--add Host');
  });

  test('is checked against the part of a schema that its root names', async () => {
    await lab.sql(target('id Int64'));
    configure({ 'lake.events': { topic: 'changes', root: 'after' } });
    const row = {
      type: ['object', 'null'],
      properties: { id: { type: 'integer' }, name: { type: 'string' } },
      required: ['id'],
    };
    const schema = lab.write(
      's.json',
      JSON.stringify({ type: 'object', properties: { op: { type: 'string' }, after: row } }),
    );
    expect(await found({ schema })).toEqual(['new-field name']);
    await accept(asReader({ schema }));
    expect(await found({ schema })).toEqual(['']);
  });

  test('reports a row that is not under its root, and no deletion or heartbeat', async () => {
    await lab.sql(target('id Int64, name String'));
    configure({ 'lake.events': { topic: 'changes', root: 'after' } });
    const row = { id: 1, name: 'n' };
    const healthy = [{ after: row }, { before: row, after: null }, { before: row }, { ts_ms: 1 }];
    expect(await found(sampleOf(healthy))).toEqual(['']);
    const [{ findings }] = await report(sampleOf([...healthy, row, { payload: { before: row, after: row } }]));
    expect(findings).toMatchObject([{ rule: 'malformed-message', count: 2, message: expect.stringContaining('root') }]);
  });

  test('may have its entry under the Null table that it fills', async () => {
    await lab.sql(
      'CREATE TABLE inbox.events (id Int64, name String) ENGINE = Null',
      target('id Int64, name String'),
      view('SELECT id, name FROM inbox.events'),
    );
    const warnings = [];
    for (const more of [{}, { skip: true }]) {
      configure({ 'inbox.events': { topic: 'changes', ...more } });
      await listFlows(asReader({ onWarning: (warning) => warnings.push(warning) }));
    }
    expect(warnings).toEqual([expect.stringContaining('has skip for inbox.events')]);
  });

  test('that flattens objects leaves the columns of a null one empty', async () => {
    await lab.sql(target('`before.id` Nullable(Int64), `after.id` Nullable(Int64)'));
    const changes = [
      { before: null, after: { id: 1 } },
      { before: { id: 1 }, after: { id: 1 } },
      { before: { id: 1 }, after: null },
    ];
    expect(await found({ topic: ['lake.events'], ...sampleOf(changes) })).toEqual(['']);
  });

  test('that also stores the message is checked on both sides', async () => {
    await lab.sql(
      target("id UInt8, _raw_message String, n UInt8 MATERIALIZED JSONExtractInt(_raw_message, 'deep', 'n')"),
    );
    configure({ 'lake.events': { topic: 'pipe' } });
    expect(await found(sampleOf([{ id: 300, deep: { n: 300 }, extra: 1 }]))).toEqual([
      'new-field extra, value-loss id',
      'value-loss deep.n',
    ]);
  });
});

describe('a typed Kafka table', () => {
  test('has no flow in a view that keeps only its errors or its offsets', async () => {
    const beside = (name, select) => `CREATE MATERIALIZED VIEW inbox.${name} ENGINE = Memory AS SELECT ${select}`;
    await lab.sql(
      kafka('id Int64', 'JSONEachRow', ", kafka_handle_error_mode = 'stream'"),
      target('id Int64'),
      view("SELECT id FROM inbox.events WHERE _error = ''"),
      beside('lag', '_partition AS part, max(_offset) AS last FROM inbox.events GROUP BY part'),
      beside('bad', 'id, _error AS why FROM inbox.events WHERE length(_error) > 0'),
    );
    expect((await listFlows(asReader())).flows.map((flow) => flow.target)).toEqual(['lake.events']);
  });

  test('is followed through a Null table to the views that store its values', async () => {
    await lab.sql(
      kafka('id Int64, host String, spare Int64'),
      'CREATE TABLE lake.events (id Int64, host String, spare Int64) ENGINE = Null',
      view('SELECT * FROM inbox.events'),
      target('id UInt8, host String', 'kept'),
      "CREATE MATERIALIZED VIEW lake.kept_mv TO lake.kept AS SELECT id, host FROM lake.events WHERE host != 'test'",
    );
    const sampleWith = (id) =>
      sampleOf([
        { id, host: 'h', spare: 1 },
        { id: 900, host: 'test', spare: 1 },
      ]);
    expect(await found(sampleWith(1))).toEqual(['', '']);
    expect(await found(sampleWith(300))).toEqual(['', 'value-loss id']);
    await mend(sampleWith(300));
    expect(await found(sampleWith(300))).toEqual(['', '']);
    expect((await listFlows(asReader())).uncovered).toEqual([
      { name: 'lake.events', reason: 'it keeps no rows, and no view takes spare from it' },
    ]);
  });

  test.each(['JSON(n UInt8, at DateTime)', 'Tuple(n UInt8, at DateTime)'])(
    'blames only the part of a %s that does not fit',
    async (type) => {
      await lab.sql(kafka(`p ${type}`), target(`p ${type}`), view('SELECT p FROM inbox.events'));
      const [findings] = await found(sampleOf([{ p: { n: 'many', at: '2026-01-02 03:04:05' } }]));
      expect(findings).toBe('type-mismatch p.n, view-throws p');
    },
  );

  test.each(['JSON(n UInt8, at DateTime)', 'Tuple(n UInt8, at DateTime)', 'Map(String, UInt8)'])(
    'has a part of its %s widened in both tables',
    async (type) => {
      await lab.sql(kafka(`p ${type}`), target(`p ${type}`), view('SELECT p FROM inbox.events'));
      const options = sampleOf([{ p: { n: -300, at: type.startsWith('Map') ? 1 : '2026-01-02 03:04:05' } }]);
      await mend(options);
      expect(await found(options)).toEqual(['']);
    },
  );

  test.each(['id, host', '*', 'id, lower(host) AS host', 'id, host AS host'])(
    'takes --rename under SELECT %s',
    async (items) => {
      await lab.sql(
        kafka('id Int64, host String'),
        target('id Int64, host String'),
        view(`SELECT ${items} FROM inbox.events WHERE host != ''`),
      );
      const options = sampleOf([
        { id: 1, host: 'a' },
        { id: 2, hostName: 'b' },
      ]);
      await mend({ ...options, rename: ['host=hostName'] });
      const select = await lab.sql("SELECT as_select FROM system.tables WHERE name = 'events_mv'");
      const rows = "values('id Int64, host String, hostName Nullable(String)', (1, 'a', NULL), (2, '', 'b'))";
      expect(await lab.sql(select.replace('inbox.events', rows))).toBe('1\ta\n2\tb');
      expect(await found(options)).toEqual(['']);
    },
  );

  test('names the cause of a rejected row, and the blanks that the error mode stream stores', async () => {
    await lab.sql(
      kafka('id Int64', 'JSONEachRow', ", kafka_handle_error_mode = 'stream'"),
      target('id Int64'),
      view('SELECT id FROM inbox.events'),
    );
    await lab.produce([{ id: 1 }, '"{\\"id\\":1}"', Buffer.from('\0\0\0\0\x07{"id":1}')]);
    const [{ findings }] = await report({ brokers: lab.broker });
    expect(findings.map(({ severity, message }) => `${severity} ${message.split(': ')[1]}`).sort()).toEqual([
      'error it is a JSON string, not an object',
      "error it starts with a schema registry's prefix",
    ]);
    expect(findings[0].detail).toContain('a row of blanks');
  });

  test('skips the bytes that its setting names', async () => {
    await lab.sql(
      kafka('id Int64', 'JSONEachRow', ', kafka_schema_registry_skip_bytes = 5'),
      target('id Int64'),
      view('SELECT id FROM inbox.events'),
    );
    await lab.produce([Buffer.from('\0\0\0\0\x07{"id":1,"zone":"z"}')]);
    expect(await found({ brokers: lab.broker })).toEqual(['new-field zone']);
  });

  test('is the only flow that bad KAFKA_BROKERS leave unchecked', async () => {
    await lab.sql(kafka('id Int64'), target('id Int64'), view('SELECT id FROM inbox.events'));
    await lab.flow({ id: 'UInt8' }, { name: 'stored' });
    await lab.load([{ id: 300 }], { name: 'stored' });
    vi.stubEnv('KAFKA_BROKERS', ',');
    expect(await found()).toEqual([expect.stringMatching(/brokers/i), 'value-loss id']);
  });
});

describe('the JSON type', () => {
  test('as a target has its typed paths judged and widened, and its skipped ones left', async () => {
    await lab.flow({ props: ['JSON(a.n UInt8, tags Array(UInt8), SKIP debug)', "JSONExtractRaw(message, 'props')"] });
    await lab.load([{ props: { a: { n: 1 }, tags: [1], debug: 1, free: 'x' } }]);
    expect(await found()).toEqual(['']);
    await lab.load([{ props: { a: { n: 1.5 }, tags: [1] } }]);
    expect(await found()).toEqual(['value-loss props.a.n']);
    await mend();
    expect([await found(), (await lab.columns()).props]).toEqual([
      [''],
      expect.stringMatching(/a\.n`? Float64.*SKIP debug/),
    ]);
  });

  test('as the only column is clean, from the topic and from the table', async () => {
    await lab.sql(kafka('doc JSON', 'JSONAsObject'), target('doc JSON'), view('SELECT doc FROM inbox.events'));
    await insert('lake.events', [{ doc: { id: 1, deep: { list: [1, 'a'] } } }]);
    expect([await found(), await found(sampleOf([{ id: 1, other: 'x' }]))]).toEqual([[''], ['']]);
  });

  test('as the only column has its typed paths judged on the topic', async () => {
    await lab.sql(
      kafka('doc JSON(n UInt8)', 'JSONAsObject'),
      target('doc JSON(n UInt8)'),
      view('SELECT doc FROM inbox.events'),
    );
    expect(await found(sampleOf([{ n: 1, free: 1 }]))).toEqual(['']);
    expect(await found(sampleOf([{ n: 1.5 }]))).toEqual(['value-loss n']);
    expect(await found(sampleOf([{ n: 300 }]))).toEqual([expect.stringContaining('view-throws')]);
  });

  test('is filled by a view that only copies text, and read by a default', async () => {
    await lab.sql(
      'CREATE TABLE raw.events (message String) ENGINE = MergeTree ORDER BY tuple()',
      target('doc JSON(n UInt8)'),
      view('SELECT message AS doc FROM raw.events'),
      target('doc JSON, n UInt8 MATERIALIZED doc.n.:Int64', 'own'),
      `INSERT INTO raw.events VALUES ('{"n":1.5}')`,
    );
    await insert('lake.own', [{ doc: { n: 300 } }]);
    expect(await found()).toEqual(['value-loss n', 'value-loss n']);
  });

  test('as a source has its subcolumn reads judged', async () => {
    await lab.sql(
      'CREATE TABLE raw.events (doc JSON) ENGINE = MergeTree ORDER BY tuple()',
      target('n Nullable(Int64)'),
      view('SELECT doc.a.n.:Int64 AS n FROM raw.events'),
    );
    await insert('raw.events', [{ doc: { a: { n: 1 } } }]);
    expect(await found()).toEqual(['']);
    await insert('raw.events', [{ doc: { a: { n: 2.5 }, b: 1 } }]);
    expect(await found()).toEqual(['new-field b, value-loss a.n']);
    await mend();
    expect(await found()).toEqual(['']);
  });
});

test('a flow has its own load time in the config', async () => {
  await lab.flow({ id: 'UInt8' });
  await lab.load([{ id: 300 }], { loadedAt: 'now() - 86400 * 3', sentAt: 'now() - 600' });
  await lab.load([{ id: 1 }]);
  expect(await found()).toEqual(['']);
  configure({ 'lake.events': { timeColumn: 'sent_at' } });
  expect(await found()).toEqual(['value-loss id']);
});

test("a view with no TO goes by its name, and still finds a baseline under its inner table's", async () => {
  await lab.sql(
    'CREATE TABLE raw.events (message String) ENGINE = MergeTree ORDER BY tuple()',
    "CREATE MATERIALIZED VIEW lake.own ENGINE = Memory AS SELECT JSONExtractInt(message, 'id') AS id FROM raw.events",
    `INSERT INTO raw.events VALUES ('{"id":1,"debug":1}')`,
  );
  expect((await report())[0].findings[0].id).toBe('lake.own:new-field:debug');
  const { targets } = await accept(asReader());
  expect(readdirSync(join(lab.folder, '.drift'))).toEqual(['lake.own.json']);
  const name = await lab.sql("SELECT name FROM system.tables WHERE name LIKE '.inner%' AND database = 'lake'");
  renameSync(targets[0].file, baselineFile({ database: 'lake', name }, asReader().config));
  expect(await found()).toEqual(['']);
});

test('what parses or takes in messages and is no flow is listed with the reason', async () => {
  await lab.flow({ id: 'Int64' });
  await lab.sql(
    kafka('id Int64'),
    'CREATE MATERIALIZED VIEW lake.outgoing TO inbox.events AS SELECT id FROM lake.events',
    "CREATE VIEW lake.lazy AS SELECT JSONExtractInt(message, 'id') AS id FROM raw.events",
  );
  const { flows, uncovered } = await listFlows(asReader());
  expect([flows.map(({ shape }) => shape), uncovered]).toEqual([
    ['raw-table'],
    [
      { name: 'inbox.events', reason: expect.stringContaining('only sends messages') },
      { name: 'lake.lazy', reason: expect.stringContaining('when it is queried') },
    ],
  ]);
});
