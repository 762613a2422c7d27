import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/clickhouse/connect.js';
import { describeError } from '../../src/clickhouse/errors.js';
import { KEY_PASSWORD, makeCertificates } from '../support/certificates.js';
import { PASSWORDS } from '../support/engine.js';
import { useLab } from '../support/lab.js';

const lab = useLab();

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return `127.0.0.1:${server.address().port}`;
}
const serve = (handler) => listening(createServer(handler));

async function opened(options) {
  const connection = await connect(options);
  onTestFinished(() => connection.close());
  return connection;
}

/** Greets as the engine does, and leaves every other statement to `handler`. */
const afterGreeting = (handler) =>
  serve(async (request, response) =>
    (await text(request)).includes('AS one') ? response.end('{"one":1,"readonly":0}\n') : handler(request, response),
  );

describe.skipIf(spawnSync('openssl', ['version']).status !== 0)('TLS', () => {
  async function serveTls(options) {
    const { authority, server, client } = makeCertificates(lab.folder);
    const [ca, cert, key] = [authority, server.cert, server.key].map((path) => readFileSync(path));
    const host = await listening(createTlsServer({ ca, cert, key, ...options }, lab.engine.handle));
    await lab.flow({ id: 'Int64' });
    const flows = (env) => lab.drift(['flows', '--url', `https://${host}`], { env });
    return { host, authority, client, flows };
  }

  test('needs an authority that is trusted', async () => {
    const { host, authority, flows } = await serveTls();
    expect(await flows()).toMatchObject({ code: 2, stderr: expect.stringContaining('CLICKHOUSE_SSL_CA_LOCATION') });
    for (const name of ['CLICKHOUSE_SSL_CA_LOCATION', 'NODE_EXTRA_CA_CERTS'])
      expect((await flows({ [name]: authority })).stdout).toContain('lake.events');
    await expect(connect({ url: `http://${host}` })).rejects.toThrow('8443 with https');
  });

  test('a client certificate is the login of a user without a password', async () => {
    const { authority, client, flows } = await serveTls({ requestCert: true });
    const env = { CLICKHOUSE_SSL_CA_LOCATION: authority };
    expect((await flows(env)).stderr).toContain('CLICKHOUSE_SSL_CERTIFICATE_LOCATION');
    Object.assign(env, {
      CLICKHOUSE_SSL_CERTIFICATE_LOCATION: client.cert,
      CLICKHOUSE_SSL_KEY_LOCATION: client.lockedKey,
    });
    expect((await flows(env)).stderr).toContain('CLICKHOUSE_SSL_KEY_PASSWORD');
    env.CLICKHOUSE_SSL_KEY_PASSWORD = KEY_PASSWORD;
    expect((await lab.drift(['flows'], { env })).stderr).toContain('https://');

    const logins = new Set();
    lab.engine.intercept = (_, { headers }) =>
      logins.add(
        [headers['x-clickhouse-user'], headers['x-clickhouse-ssl-certificate-auth'], headers.authorization?.[0]].join(),
      );
    expect((await flows(env)).stdout).toContain('lake.events');
    expect((await flows({ ...env, CLICKHOUSE_USER: 'reader', CLICKHOUSE_PASSWORD: PASSWORDS.reader })).code).toBe(0);
    expect([...logins]).toEqual(['default,on,', ',,B']);
  });
});

test('an access token is sent in place of a password, and never printed', async () => {
  const logins = new Set();
  const host = await serve((request, response) => {
    logins.add(request.headers.authorization + request.url.includes('t0ken'));
    response.writeHead(401).end(`refused: ${request.headers.authorization}`);
  });
  const flows = (url, env) => lab.drift(['flows', '--url', `http://${host}${url}`], { env });
  const results = [await flows('', { CLICKHOUSE_ACCESS_TOKEN: 't0ken\n' }), await flows('?access_token=t0ken')];
  expect([...logins]).toEqual(['Bearer t0kenfalse']);
  for (const { stderr } of results) expect(stderr).toMatch(/^(?!.*t0ken).*Check the login, the token/s);
  expect((await flows('?access_token=t0ken', { CLICKHOUSE_PASSWORD: 'x' })).stderr).toContain('Give one');
});

test('settings, roles and the database in the URL go with every request, or are refused', async () => {
  const connection = await opened({ url: `${lab.engine.url}?max_threads=3&role=a&role=b&database=raw` });
  let params = null;
  lab.engine.intercept = (_, request) => {
    params = new URL(request.url, lab.engine.url).searchParams;
  };
  expect(await connection.rows("SELECT toUInt8(getSetting('max_threads')) AS n")).toEqual([{ n: 3 }]);
  expect([params.getAll('role'), params.get('database')]).toEqual([['a', 'b'], 'raw']);
  const refusal = (query, login) => expect(connect({ url: `${lab.engine.url}?${query}`, ...login })).rejects;
  await refusal('secure=true').toThrow(/refuses a parameter of the URL, secure: .*UNKNOWN_SETTING/);
  await refusal('max_threads=3', { user: 'reader', password: PASSWORDS.reader }).toThrow(
    /of the URL, max_threads: .*READONLY/,
  );
  for (const name of ['limit', 'read_overflow_mode', 'session_id']) await refusal(`${name}=1`).toThrow(`sets ${name},`);
});

test('https to a plain port says which port to use', async () => {
  await expect(connect({ url: lab.engine.url.replace('http', 'https') })).rejects.toThrow(
    /^No answer .* not speak TLS.*8123/,
  );
});

test('a closed port is named, and the password is not', async () => {
  const server = createServer();
  const host = await listening(server);
  await once(server.close(), 'close');
  const { code, stderr } = await lab.drift(['flows', '--url', `http://me:hunter2@${host}`]);
  expect([code, stderr.includes(host), stderr.includes('hunter2')]).toEqual([2, true, false]);
});

test('credentials in the URL win, and a wrong one is told apart from a dead server', async () => {
  const url = lab.engine.url.replace('//', `//reader:${PASSWORDS.reader.replace('-', '%2D')}@`);
  const connection = await opened({ url, user: 'default', password: 'wrong' });
  await expect(connection.execute('DROP DATABASE raw')).rejects.toMatchObject({ type: 'READONLY' });
  await expect(connect({ url: lab.engine.url, user: 'reader', password: 'wrong' })).rejects.toThrow(
    'Authentication failed',
  );
});

test.each([
  [200, '<html>Welcome</html>', /not JSON/],
  [200, '', /not ClickHouse/],
  [200, '{"status":"ok"}', /not ClickHouse/],
  [502, '<html>\n<h1>Bad Gateway</h1></html>', /No answer from ClickHouse.*: status 502 Bad Gateway\. /],
  [401, '', /No answer from ClickHouse/],
])('status %i with %j is not ClickHouse', async (status, body, message) => {
  const host = await serve((_, response) => response.writeHead(status).end(body));
  await expect(connect({ url: `http://${host}` })).rejects.toThrow(message);
});

test.each([
  'localhost:8123',
  'tcp://host:9000',
  'http://',
  'http://me:100%@host',
  'http://me:%ff@host',
  'http://me:12/34@host',
])('%s is no URL', async (url) => {
  await expect(connect({ url })).rejects.toThrow(/^--url \(or CLICKHOUSE_URL\) must be/);
});

test('a dropped statement is killed, and then only a read is sent again, under the same id', async () => {
  const connection = await opened({ url: lab.engine.url });
  const sent = [];
  lab.engine.intercept = (sql, request) => {
    const id = /drift-[\w-]+/.exec(sql + request.url)[0];
    sent.push([/^\w+/.exec(sql)[0] + (sql.endsWith(' SYNC') ? ' SYNC' : ''), id]);
    if (sent.length % 3 === 1) request.socket.destroy();
  };
  expect(await connection.rows('SELECT 7 AS n')).toEqual([{ n: 7 }]);
  await expect(connection.execute('SHOW TABLES')).rejects.toThrow(/No answer.* after \d+ s\. If a proxy/);
  const [read, write] = [sent[0][1], sent[3][1]];
  expect(sent.join(' ')).toBe(`SELECT,${read} KILL SYNC,${read} SELECT,${read} SHOW,${write} KILL SYNC,${write}`);
});

test("a statement that runs into a proxy's time limit is killed", async () => {
  let requests = 0;
  const host = await afterGreeting((_, response) => response.writeHead(requests++ === 0 ? 504 : 200).end());
  await expect((await opened({ url: `http://${host}` })).execute('SELECT 1')).rejects.toThrow(/504.*If a proxy/);
  expect(requests).toBe(2);
});

test.each([
  'Code: 241. DB::Exception: Memory limit exceeded. (MEMORY_LIMIT_EXCEEDED)\n',
  '{"exception": "Code: 241. DB::Exception: Memory limit exceeded. (MEMORY_LIMIT_EXCEEDED)"}\n',
  '\r\n__exception__\r\nabcdef\r\nCode: 241. DB::Exception: Memory limit exceeded. (MEMORY_LIMIT_EXCEEDED)\n73 abcdef\r\n__exception__\r\n',
])('an error after the first rows is an error (%#)', async (ending) => {
  const host = await afterGreeting((_, response) => response.end(`{"n":1}\n${ending}`));
  const connection = await opened({ url: `http://${host}` });
  await expect(connection.rows('SELECT n')).rejects.toMatchObject({ type: 'MEMORY_LIMIT_EXCEEDED' });
});

test('a user who may change settings asks for progress headers, so that a proxy keeps a request open', async () => {
  const asks = async (url, login) => {
    const connection = await opened({ url: lab.engine.url + url, ...login });
    const [{ on }] = await connection.rows("SELECT getSetting('send_progress_in_http_headers') AS on");
    return on;
  };
  expect(await asks('')).toBe(true);
  expect(await asks('', { user: 'reader', password: PASSWORDS.reader })).toBe(false);
  expect(await asks('?send_progress_in_http_headers=0')).toBe(false);
  lab.engine.intercept = (_, { url }) => {
    if (url.includes('progress')) throw new Error('Code: 452. DB::Exception: No. (SETTING_CONSTRAINT_VIOLATION)');
  };
  expect(await asks('')).toBe(false);
});

test('an answer may come after thousands of progress headers', async () => {
  const progress = Array.from({ length: 3000 }, () => JSON.stringify({ read_rows: '1'.repeat(200) }));
  const host = await afterGreeting((_, response) =>
    response.setHeader('X-ClickHouse-Progress', progress).end('{"n":1}\n'),
  );
  expect(await (await opened({ url: `http://${host}` })).rows('SELECT n')).toEqual([{ n: 1 }]);
});

test('a value that looks like an error is a value', async () => {
  const connection = await opened({ url: lab.engine.url });
  const value = '\nCode: 1. DB::Exception: no';
  expect(await connection.rows("SELECT '\\nCode: 1. DB::Exception: no' AS value")).toEqual([{ value }]);
});

test('an abort stops the wait and kills the query', async () => {
  const controller = new AbortController();
  const connection = (await opened({ url: lab.engine.url })).until(controller.signal);
  lab.engine.intercept = (sql) => {
    if (!sql.includes('slow')) return;
    controller.abort(new Error('enough'));
    return new Promise(() => {});
  };
  await expect(connection.rows("SELECT 'slow'")).rejects.toThrow('enough');
  expect(lab.engine.statements.at(-1)).toMatch(/^KILL QUERY WHERE query_id = 'drift-/);
});

test.each([
  "SELECT toInt8(materialize('s3cret'))",
  "SELECT CAST(materialize('s3cret'), 'Enum8(\\'a\\' = 1)')",
  "SELECT toUUID(materialize('s3cret'))",
  "SELECT toDecimal32(materialize('1s3cret'), 2)",
  "SELECT parseDateTime(materialize('s3cret'), '%Y')",
  "SELECT materialize('{s3cret')::JSON",
  "SELECT base64Decode(materialize('s3cret!'))",
  "SELECT toFixedString(materialize('s3cret'), 2)",
  "SELECT toTimeZone(now(), 's3cret')",
  "SELECT match('x', materialize('s3cret ('))",
  "SELECT readWKTPolygon(materialize('(S3CRET_VALUE) s3cret'))",
  "SELECT parseTimeDelta(materialize('s3cret'))",
  "SELECT toString(now(), materialize('s3cret'))",
  "SELECT formatQuery(materialize('s3cret s3cret ('))",
  "SELECT absent('s3cret')",
  "SELECT 's3cret' 's3cret' (",
])('the error of %s holds no value', async (sql) => {
  const connection = await opened({ url: lab.engine.url });
  await expect(connection.rows(sql)).rejects.toThrow(/^(?![\s\S]*(s3cret|S3CRET))[\s\S]*[A-Z_]{7}/);
});

test('an error holds no password from a URL', () => {
  expect(describeError('DB::Exception: Cannot reach http://me:hunter2@host/ (NETWORK_ERROR)')).toBe(
    'Cannot reach http://host/ (NETWORK_ERROR)',
  );
});

test('an error holds no token from a URL', () => {
  const text =
    'Code: 86. DB::Exception: Error from http://t0ken@host/ids/1?key=t0ken here. (RECEIVED_ERROR_FROM_REMOTE_IO_SERVER)';
  expect(describeError(text)).toBe('Error from http://host/ids/1 here (RECEIVED_ERROR_FROM_REMOTE_IO_SERVER)');
});

test.each([
  'Code: 999. DB::Exception: Odd s3cret: while pushing to view raw.v. (NEW_KIND_OF_ERROR) (version 30.1.1.1)',
  'std::exception. Code: 1001, type: std::invalid_argument, e.what() = s3cret (S3CRET_VALUE) (version 24.8.1.1)',
])('an error of an unknown kind on rows goes by its name alone (%#)', (text) => {
  expect(describeError(text)).toMatch(/^(NEW_KIND_OF_ERROR|STD_EXCEPTION)$/);
});

test.each([
  [
    "To execute this query, it's necessary to have the grant INSERT(a, b) ON lake.t. (ACCESS_DENIED)",
    'INSERT(a, b) ON lake.t',
  ],
  [
    "To execute this query it's necessary to have grant DROP VIEW ON raw.v. (ACCESS_DENIED) (version 23.8.1.1)",
    'DROP VIEW ON raw.v',
  ],
  ["It's necessary to have the grant SELECT ON raw.t: while pushing to view raw.v. (ACCESS_DENIED)", 'SELECT ON raw.t'],
])('a denial names the grant (%#)', (words, grant) => {
  expect(describeError(`Code: 497. DB::Exception: me: Not enough privileges. ${words}`)).toBe(
    `this user lacks GRANT ${grant} (ACCESS_DENIED)`,
  );
});

test('any failure of an expression on a row is put down to the data, and a wrong type is not', async () => {
  const connection = await opened({ url: lab.engine.url });
  const blamesData = (sql) => connection.rows(`SELECT ${sql}`).catch((error) => error.isCausedByData);
  const expressions = ["match('x', materialize('('))", "formatQuery(materialize('('))", "materialize('a') + 1"];
  expect(await Promise.all(expressions.map(blamesData))).toEqual([true, true, false]);
});

test('an embedded folder keeps its tables, and a missing one is not created', async () => {
  const url = `embedded:${lab.folder}`;
  const first = await connect({ url });
  await first.execute('CREATE DATABASE kept');
  await expect(connect({ url })).rejects.toThrow('Is another process using its folder?');
  await first.close();
  await expect(first.rows('SELECT 1')).rejects.toThrow('stopped');
  const second = await connect({ url });
  expect(await second.rows('EXISTS DATABASE kept')).toEqual([{ result: 1 }]);
  await second.close();
  await expect(connect({ url: `${url}/absent` })).rejects.toThrow('does not exist');
});

test.each(['. In scope', ' in scope'])('an error does not repeat the statement after "%s"', (words) => {
  const text = `Code: 47. DB::Exception: Unknown identifier x${words} SELECT x, 4111. (UNKNOWN_IDENTIFIER)`;
  expect(describeError(text)).toBe('Unknown identifier x (UNKNOWN_IDENTIFIER)');
});
