// The embedded engine behind ClickHouse's HTTP interface, so that tests reach it through @clickhouse/client.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Session } from 'chdb';
import { quoteString } from '../../src/sql/quote.js';
import { openWheel } from '../peers/wheel.js';

/** The readers have `readonly = 1`. The last two are for `grants`. */
export const PASSWORDS = { default: '', reader: 'only-looking', drift_reader: 'looking', drift_migrator: 'writing' };

const REQUEST_OPTIONS = /^(query|query_id|database|role|default_format|wait_end_of_query|client_protocol_version)$/;

function configFor(broker, consumes, more) {
  // A replica on the engine's own `tcp_port` is read in process, so each shard shows the same rows.
  const port = broker.split(':')[1];
  const shard = `<shard><replica><host>127.0.0.1</host><port>${port}</port></replica></shard>`;
  return `<clickhouse>
    <tcp_port>${port}</tcp_port>
    <remote_servers><solo>${shard}</solo><pair>${shard.repeat(2)}</pair></remote_servers>
    <macros><stage>test</stage></macros>
    <background_message_broker_schedule_pool_size>12</background_message_broker_schedule_pool_size>
    <message_queue_disable_insertion>${!consumes}</message_queue_disable_insertion>
    <named_collections><kafka>
      <kafka_broker_list>${broker}</kafka_broker_list>
      <kafka_flush_interval_ms>150</kafka_flush_interval_ms>
      <kafka_poll_timeout_ms>75</kafka_poll_timeout_ms>
      <kafka><session_timeout_ms>3000</session_timeout_ms><heartbeat_interval_ms>400</heartbeat_interval_ms></kafka>
    </kafka></named_collections>
    ${more}
  </clickhouse>`;
}

/** The engine has one user, so each of a test's users is a role that it takes on for a request. */
function usersFor({ grants, policies = '' }) {
  const listed = (statements) => `<grants>${statements.map((sql) => `<query>${sql}</query>`).join('')}</grants>`;
  const roles = Object.entries({ everything: ['GRANT ALL ON *.*'], ...grants });
  return `<clickhouse>
    <profiles><default/></profiles>
    <roles>${roles.map(([name, statements]) => `<${name}>${listed(statements)}</${name}>`).join('')}</roles>
    <users><default>
      <password></password><networks><ip>::/0</ip></networks><profile>default</profile>
      ${listed(roles.map(([name]) => `GRANT ${name}`))}<databases>${policies}</databases>
    </default></users>
  </clickhouse>`;
}

/** The release that npm installs, with a session for each request. */
function openInstalled(folder) {
  const open = () =>
    new Session(join(folder, 'data'), { connectionArgs: [`--config-file=${join(folder, 'config.xml')}`] });
  // The engine shuts down with its last session.
  const keeper = open();
  return {
    async run({ role, settings, sql, format }) {
      const session = open();
      try {
        if (role) session.query(`SET ROLE ${role}`);
        for (const [name, value] of settings) session.query(`SET ${name} = ${quoteString(value)}`);
        return Buffer.from((await session.queryAsync(sql, { format })).bytes());
      } finally {
        session.close();
      }
    },
    close: () => keeper.close(),
  };
}

/**
 * With `consumes: false` Kafka tables never join their group, so dropping one does not wait for the broker. `release`
 * is an older one of the peers tier. `users` has each user's `grants`, and row `policies` as users.xml spells them.
 */
export async function startEngine({
  broker,
  consumes = true,
  compatibility = process.env.DRIFT_TEST_COMPATIBILITY,
  release = process.env.DRIFT_TEST_RELEASE,
  users,
}) {
  const folder = mkdtempSync(join(tmpdir(), 'drift-test-engine-'));
  if (users) writeFileSync(join(folder, 'users.xml'), usersFor(users));
  const usersConfig = users ? `<users_config>${join(folder, 'users.xml')}</users_config>` : '';
  writeFileSync(join(folder, 'config.xml'), configFor(broker, consumes, usersConfig));
  const clickhouse = release ? openWheel(release, folder) : openInstalled(folder);

  const engine = {
    url: '',
    /** The statements that came from anything but the test itself. */
    statements: [],
    /** Awaited before each of those statements. What it throws is sent as the server's error. */
    intercept: (_sql, _request) => {},
    /** Changes a statement before it runs, to stand in for another server. */
    rewrite: (sql) => sql,
    /** Rewrites an answer, for clients that want more than the engine's formats give. */
    encode: (bytes, _params) => bytes,
    /** The request handler, to serve over TLS too. */
    handle(request, response) {
      answer(request).then(
        (bytes) => response.writeHead(200).end(bytes),
        (error) => {
          const message = error.message.replace(/^.*?(?=Code: )/s, '');
          response.writeHead(500, { 'X-ClickHouse-Exception-Code': /\d+/.exec(message)?.[0] ?? '0' }).end(message);
        },
      );
    },
    async stop() {
      server.closeAllConnections();
      server.close();
      await clickhouse.close();
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };

  async function answer(request) {
    const params = new URL(request.url, engine.url).searchParams;
    const sql = `${params.get('query') ?? ''}\n${await text(request)}`.trim();
    const login = Buffer.from(request.headers.authorization?.split(' ')[1] ?? '', 'base64').toString();
    const [user, password = ''] = (login || 'default').split(':');
    if (PASSWORDS[user] !== password) {
      throw new Error(`Code: 516. DB::Exception: ${user}: Authentication failed. (AUTHENTICATION_FAILED)`);
    }
    if (!request.headers['x-from-test']) {
      engine.statements.push(sql);
      await engine.intercept(sql, request);
    }
    const bytes = await clickhouse.run({
      role: users && (params.get('role') ?? (user in users.grants ? user : 'everything')),
      settings: [
        ...(compatibility ? [['compatibility', compatibility]] : []),
        ...(user.endsWith('reader') ? [['readonly', '1']] : []),
        ...[...params].filter(([name]) => !REQUEST_OPTIONS.test(name)),
      ],
      // The embedded engine has no distributed DDL.
      sql: engine.rewrite(sql).replace(/ ON CLUSTER (solo|pair)\b/, ''),
      format: params.get('default_format') ?? 'TabSeparated',
    });
    return engine.encode(bytes, params);
  }

  const server = createServer(engine.handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  engine.url = `http://127.0.0.1:${server.address().port}`;
  return engine;
}
