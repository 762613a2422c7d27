// The user of docs/ci.md, on an engine that enforces its grants.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { applyOver } from '../../src/apply/apply.js';
import { grantText, readHeldGrants } from '../../src/apply/grants.js';
import { openEmbedded } from '../../src/clickhouse/embedded.js';
import { added, adding, modified, unrehearsed } from '../support/changes.js';
import { useLab } from '../support/lab.js';
import { grantsOf } from '../support/users.js';

const lab = useLab({ consumes: false });
const MIGRATOR = grantsOf('drift_migrator');

/** Opens the test's own data folder, with every right or with just these grants. */
async function as(grants, work) {
  const list = grants?.map((grant) => `<query>${grant}</query>`).join('');
  const users = lab.write(
    'users.xml',
    `<clickhouse><profiles><default/></profiles><quotas><default/></quotas><users><default><password></password>
      <networks><ip>::/0</ip></networks><profile>default</profile><quota>default</quota><grants>${list}</grants></default></users></clickhouse>`,
  );
  const config = lab.write(
    'config.xml',
    `<clickhouse>${grants ? `<users_config>${users}</users_config>` : ''}
      <message_queue_disable_insertion>1</message_queue_disable_insertion>
      <named_collections><kafka><kafka_broker_list>${lab.broker}</kafka_broker_list></kafka></named_collections></clickhouse>`,
  );
  const folder = join(lab.folder, 'data');
  mkdirSync(folder, { recursive: true });
  const connection = await openEmbedded({ folder, args: [`--config-file=${config}`] });
  return work(connection).finally(() => connection.close());
}

const definitions = async (connection) =>
  JSON.stringify(
    await connection.rows(
      "SELECT create_table_query FROM system.tables WHERE database IN ('inbox', 'raw', 'lake') ORDER BY database, name",
    ),
  );

/** The same flow in the lab, to plan against, and in the data folder. Gives the files of each strategy. */
async function setUp() {
  await lab.flow({ id: 'Int32' }, { consumer: true });
  const statements = (await lab.definitions())
    .split('\n')
    .sort((left, right) => left.includes(' VIEW ') - right.includes(' VIEW '));
  await as(null, async (connection) => {
    for (const sql of [...['inbox', 'raw', 'lake'].map((name) => `CREATE DATABASE ${name}`), ...statements])
      await connection.execute(sql);
  });
  const change = (flow) => {
    const { select, columns } = adding(added('tier', 'String'))(flow);
    return { select: select.replace("'Int32'", "'Int64'"), columns: [...columns, modified('id', 'Int32', 'Int64')] };
  };
  const files = [];
  for (const strategy of ['recreate', 'pause', 'online'])
    files.push(...(await unrehearsed(lab, change, { strategy })).files);
  return files.map(({ path }) => path);
}

/** As a release from before CHECK GRANT. */
const older = (connection) => ({
  ...connection,
  execute: (sql) => connection.execute(sql.replace(/^CHECK GRANT/, 'CHECK NOTHING')),
});

test('the documented grants are enough, and without any one of them nothing changes', async () => {
  const files = await setUp();
  await as(MIGRATOR, async (connection) => {
    for (const [index, file] of files.entries()) await applyOver(index % 2 ? older(connection) : connection, { file });
  });
  const needed = {
    'NAMED COLLECTION ON kafka': ['REVOKE NAMED COLLECTION ON kafka'],
    'SELECT ON lake.events': ['REVOKE SELECT ON lake.*', 'GRANT SHOW TABLES, SHOW COLUMNS ON lake.*'],
    'ALTER ADD COLUMN ON lake.events': ['REVOKE ALTER ADD COLUMN ON lake.events'],
    'CREATE TABLE ON inbox.events': ['REVOKE CREATE TABLE ON inbox.*'],
  };
  for (const [grant, revokes] of Object.entries(needed)) {
    await as([...MIGRATOR, ...revokes], async (connection) => {
      const before = await definitions(connection);
      for (const server of [connection, older(connection)])
        await expect(applyOver(server, { file: files[0] })).rejects.toThrow(`GRANT ${grant}`);
      expect(await definitions(connection)).toBe(before);
    });
  }
});

test('SHOW GRANTS is read as CHECK GRANT answers', async () => {
  const grants = [
    'GRANT ALTER TABLE, CREATE ON a.*',
    'REVOKE ALTER COLUMN ON a.x',
    'GRANT SELECT(id), INSERT ON `b c`.t',
    'GRANT DROP TABLE ON b*.*',
  ];
  const asked = ['ALTER ADD COLUMN', 'CREATE VIEW', 'DROP VIEW', 'SELECT', 'INSERT', 'ALTER DELETE'].flatMap(
    (privilege) =>
      [['a'], ['a', 'x'], ['a', 'y'], ['b c', 't'], ['b c']].map(([database, name]) => ({ privilege, database, name })),
  );
  await as(grants, async (connection) => {
    const isHeld = await readHeldGrants(connection);
    for (const grant of asked) {
      const text = grantText(grant);
      expect(isHeld(grant), text).toBe((await connection.execute(`CHECK GRANT ${text}`)).includes('1'));
    }
  });
});
