import { expect, test } from 'vitest';
import { assignClusters, candidateClusters } from '../../src/catalog/cluster.js';
import { withDeployment } from '../../src/catalog/deployment.js';
import { describeDisagreement } from '../../src/catalog/replicas.js';
import { ADD_TIER, draft, outline } from '../support/changes.js';
import { useLab } from '../support/lab.js';

const lab = useLab({ consumes: false });
const onSite = (work) => withDeployment(lab.asReader(), work);
const shape = (name, shards, ownReplicas, hosts = shards * ownReplicas) => ({ name, shards, hosts, ownReplicas });

test.each([
  [
    'replicas listed as shards, or shards as replicas',
    2,
    [shape('flat', 6, 1), shape('all', 1, 6), shape('main', 3, 2)],
    ['main'],
  ],
  ['a single node with the stock clusters', 1, [shape('default', 1, 1), shape('test_shard_localhost', 1, 1)], []],
  ['a cluster that this server is not in', 2, [shape('far', 2, 0, 4)], []],
  ['the most shards, then the macro', 2, [shape('a', 1, 2), shape('b', 2, 2), shape('ours', 2, 2)], ['ours', 'b', 'a']],
])('candidates among %s', (_, replicas, shapes, expected) => {
  expect(candidateClusters(shapes, replicas, new Map([['cluster', 'ours']])).map(({ name }) => name)).toEqual(expected);
});

test('a replicated table that fits no cluster is read on this server alone', async () => {
  await lab.flow({ id: 'Int64' });
  const [flow] = await onSite(({ connection, catalog: { flows } }) => {
    const replicated = { ...flows[0], storage: { ...flows[0].storage, engine: 'ReplicatedMergeTree' } };
    return assignClusters(connection, [replicated], new Map(), undefined, { tables: [] });
  });
  expect([flow.cluster, flow.clusterProblem]).toEqual([null, undefined]);
});

test.each(['recreate', 'pause', 'online'])('%s on a cluster says so in every statement', async (strategy) => {
  await lab.flow({ id: 'Int64' }, { consumer: true });
  const before = await lab.definitions();
  const { up, down, outcome } = await draft(lab, ADD_TIER, { cluster: 'pair', strategy });
  expect([...up, ...down].filter((sql) => !/ ON CLUSTER pair\b|clusterAllReplicas\('pair'/.test(sql))).toEqual([]);
  expect(outcome).toEqual({ status: 'passed' });
  await lab.sql(...up, ...down);
  expect(await lab.definitions()).toBe(before);
});

test.each([
  ['solo', 'lake.everywhere', null],
  ['pair', 'lake.everywhere', 'pair'],
  ['solo', 'lake.events', null],
])(
  'a Distributed table on %s changes with its local table, where the view writes to %s',
  async (name, target, cluster) => {
    await lab.flow({ id: 'Int64' });
    await lab.sql(
      `CREATE TABLE lake.everywhere AS lake.events ENGINE = Distributed(${name}, lake, events, rand())`,
      'DROP VIEW raw.events_mv',
      `CREATE MATERIALIZED VIEW raw.events_mv TO ${target} AS SELECT JSONExtractInt(message, 'id') AS id FROM raw.events`,
    );
    expect(await onSite(async ({ catalog }) => catalog.flows[0].cluster)).toBe(cluster);
    const { up, down, outcome } = await draft(lab, ADD_TIER, { topic: 'events_mv' });
    expect(outline(up)).toEqual(['ALTER lake.events', 'ALTER lake.everywhere', 'ALTER raw.events_mv']);
    expect([outline(down), outcome.status]).toEqual([outline(up).reverse(), 'passed']);
    await lab.sql(...up);
    await lab.load([{ id: 1, tier: 'gold' }]);
    expect(await lab.sql('SELECT DISTINCT tier FROM lake.everywhere')).toBe('gold');
  },
);

test('a host that lacks the view is a broken flow, and hosts that agree are not', async () => {
  await lab.flow({ id: 'Int64' });
  await lab.load([{ id: 1 }]);
  expect(await lab.check(['--cluster', 'pair'])).toMatchObject({ summary: [], flows: [{ notes: [] }] });
  // The engine is every host at once, so the view has to go just before the hosts are compared.
  lab.engine.intercept = (sql) => sql.includes('hostName()') && lab.sql('DROP VIEW IF EXISTS raw.events_mv');
  expect((await lab.check(['--cluster', 'pair'])).find('broken-flow').message).toMatch(/^raw.events_mv is missing on /);
});

test('a cluster that cannot be detected leaves its flow unchecked, and is not planned for', async () => {
  await lab.flow({ id: 'Int64' });
  await lab.sql(
    'RENAME TABLE lake.events TO lake.local',
    'CREATE TABLE lake.events AS lake.local ENGINE = Distributed(solo, lake, local)',
  );
  lab.engine.intercept = (sql) => {
    if (sql.includes('system.clusters')) throw new Error('Code: 497. DB::Exception: No grant. (ACCESS_DENIED)');
  };
  await lab.load([{ id: 1, tier: 'gold' }]);
  expect(await lab.check()).toMatchObject({
    code: 2,
    flows: [{ reason: expect.stringContaining('only this server') }],
  });
  await expect(draft(lab)).rejects.toThrow('Give --cluster');
});

test('a view that writes to the local table of a sharded Distributed table is read on every shard', async () => {
  await lab.flow({ id: 'Int64' }, { consumer: true });
  await lab.sql('CREATE TABLE lake.everywhere AS lake.events ENGINE = Distributed(pair, lake, events, rand())');
  await lab.load([{ id: 1 }]);
  // This engine's consumers are switched off, and each says so at its first try. Through the cluster it names its host.
  await lab.eventually("SELECT max(notEmpty(exceptions.text)) FROM system.kafka_consumers WHERE database = 'inbox'", 1);
  const [{ messages, notes, findings }] = (await lab.check()).flows;
  expect([messages, notes, findings[0].message]).toEqual([
    2,
    [],
    expect.stringMatching(/inbox.events on \S+ is stalled/),
  ]);
});

test('a table in a Replicated database gets no ON CLUSTER, and the others do', async () => {
  await lab.flow({ id: 'Int64' }, { consumer: true });
  const replicatedDatabases = ['raw', 'lake'];
  const { up } = await draft(lab, ADD_TIER, { cluster: 'pair', catalog: { replicatedDatabases } });
  expect(outline(up.filter((sql) => sql.includes('ON CLUSTER')))).toEqual([
    'DROP inbox.events_mv',
    'DROP inbox.events',
    'CREATE inbox.events',
    'CREATE inbox.events_mv',
  ]);
  expect(up.find((sql) => sql.startsWith('ALTER'))).toContain('alter_sync = 2');
  // With no cluster, the view would go on every host and the consumer on this one alone.
  expect((await draft(lab, ADD_TIER, { catalog: { replicatedDatabases } })).strategy).toBe('online');
});

test('the hosts that differ from most are named', () => {
  const hosts = Object.entries({ a: '2', b: '1', c: '1', d: '' }).map(([host, digest]) => ({ host, digest }));
  expect(describeDisagreement('raw.mv', hosts)).toBe('raw.mv is missing on d, and is not the same on a as on b');
});
