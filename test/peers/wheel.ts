// An older release of ClickHouse, from its chdb wheel, in a Python process that runs one statement at a time.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import pLimit from 'p-limit';
import { quoteName, quoteString } from '../../src/sql/quote.js';
import { wheelFolder } from './fetch.js';

const DRIVER = fileURLToPath(new URL('wheel.py', import.meta.url));

/** Its wheel starts the engine anew for each statement, and lacks the system tables that only a server has. */
const STATELESS = '23.10';

/** It lacks these too. With one statement at a time, and mutations that end with theirs, they would be empty. */
const IDLE_TABLES = {
  mutations: `'' AS database, '' AS table, '' AS command, '' AS latest_fail_reason, 0 AS is_done, 0 AS parts_to_do`,
  processes: `'' AS query, '' AS current_database`,
};

/** These wheels never clear a dropped table away, so `DROP … SYNC` would wait for ever. */
const NEVER_CLEARS = ['23.10', '24.8'];

function startPython(release, folder) {
  if (!existsSync(wheelFolder(release))) throw new Error(`ClickHouse ${release} is missing. Run "npm run test:peers".`);
  const log = join(folder, 'stderr.log');
  const child = spawn('python3', [DRIVER, wheelFolder(release)], {
    cwd: folder,
    stdio: ['ignore', 'ignore', openSync(log, 'w'), 'pipe'],
  });
  const pipe = child.stdio[3].on('error', () => {});
  const exited = once(child, 'exit');
  const replies = createInterface(pipe)[Symbol.asyncIterator]();
  return {
    async send(sql, format = 'Null') {
      pipe.write(`${JSON.stringify({ sql, format })}\n`);
      const { value, done } = await replies.next().catch(() => ({ done: true }));
      if (done) throw new Error(`ClickHouse ${release} has stopped: ${readFileSync(log, 'utf8').slice(-450)}`);
      const { bytes, error } = JSON.parse(value);
      if (error !== undefined) throw new Error(error);
      return Buffer.from(bytes, 'base64');
    },
    close() {
      child.kill('SIGKILL');
      return exited;
    },
  };
}

const setUp = ({ role, settings }) => [
  ...(role ? [`SET ROLE ${quoteName(role)}`] : []),
  ...settings.map(([name, value]) => `SET ${name} = ${quoteString(value)}`),
];

/** There is one session, so each request's settings are taken back after it. */
async function inSession({ send }, request) {
  try {
    for (const sql of setUp(request)) await send(sql);
    return await send(request.sql, request.format);
  } finally {
    const names = request.settings.map(([name]) => name);
    if (names.includes('readonly')) await send('SET readonly = DEFAULT');
    for (const name of names) await send(`SET ${name} = DEFAULT`).catch(() => {});
  }
}

async function withoutSession({ send }, request, folder) {
  // Rows in memory would be gone by the next statement, and rows after an INSERT would end at the first line.
  const sql = request.sql
    .replace(/\bFROM system\.(mutations|processes)\b/g, (_, name) => `FROM (SELECT ${IDLE_TABLES[name]} WHERE 0)`)
    .replace(/^(CREATE TABLE .*) ENGINE = Memory\b/, '$1 ENGINE = StripeLog')
    .replace(/^(INSERT INTO [^\n]*?) (FORMAT \w+)\s(.*)/s, (_, insert, format, rows) => {
      writeFileSync(join(folder, 'rows'), rows);
      if (format === 'FORMAT LineAsString') return `${insert} SELECT line FROM file('rows', LineAsString)`;
      return `${insert.replace(/ SETTINGS .*|$/, " FROM INFILE 'rows'$&")} ${format}`;
    });
  try {
    return await send([...setUp(request), sql].join(';\n'), request.format);
  } catch (error) {
    // To drift, a table that the wheel lacks is one that its user may not read.
    const table = /Table (system\.\w+) does not exist/.exec(error.message)?.[1];
    if (!table) throw error;
    throw new Error(`Code: 497. DB::Exception: It's necessary to have the grant SELECT ON ${table}. (ACCESS_DENIED)`);
  } finally {
    rmSync(join(folder, 'data/set_statements'), { force: true });
  }
}

/** For `startEngine`. The folder holds `config.xml`. */
export function openWheel(release, folder) {
  const python = startPython(release, folder);
  const run = release === STATELESS ? withoutSession : inSession;
  const inTurn = pLimit(1);
  const adapt = (sql) => (NEVER_CLEARS.includes(release) ? sql.replace(/^(DROP .*) SYNC\b/m, '$1') : sql);
  return {
    run: (request) => inTurn(run, python, { ...request, sql: adapt(request.sql) }, folder),
    close: python.close,
  };
}
