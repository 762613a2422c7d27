// What a test works with: an engine, a broker, an empty folder and the built `drift` command.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { afterAll, afterEach, beforeAll, beforeEach, expect, inject } from 'vitest';
import { formatPath } from '../../src/model/path.js';
import { quoteName, quoteString } from '../../src/sql/quote.js';
import { PASSWORDS, startEngine } from './engine.js';

export const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

const asText = (message) => (typeof message === 'string' ? message : JSON.stringify(message));

/** Warnings and errors as sorted `rule path` lines, with the column where there is no path. */
export const summarize = (findings) =>
  findings
    .filter(({ severity }) => severity !== 'info')
    .map(({ rule, path, column }) => `${rule} ${path ? formatPath(path) : (column ?? '')}`.trim())
    .sort();

class Lab {
  /** See `startEngine`. */
  engine = null;
  broker = '';
  /** The command to run. The package tier points it at an installed one. */
  cli = CLI;
  /** The command's working folder, empty for each test. */
  folder = '';
  /** A topic that no other test uses. */
  topic = '';
  /** Set by the container tier: ` ON CLUSTER name`, and the engine of its tables. */
  onCluster = '';
  mergeTree = 'MergeTree';
  #offset = 0;
  #producer = null;

  /** Runs statements in turn, and gives the last one's rows as tab-separated text. */
  async sql(...statements) {
    let result = '';
    for (const body of statements) {
      const request = { method: 'POST', body, headers: { 'x-from-test': '1', connection: 'close' } };
      const response = await fetch(`${this.engine.url}/?default_format=TabSeparatedRaw`, request);
      result = await response.text();
      if (!response.ok) throw new Error(`${result.slice(0, 500)}\nin: ${body.slice(0, 500)}`);
    }
    return result.replace(/\n$/, '');
  }

  async count(from) {
    return Number(await this.sql(`SELECT count() FROM ${from}`));
  }

  /** A target's columns as name: type, in order. */
  async columns(name = 'events') {
    const pairs = await this.sql(`SELECT toJSONString(groupArray([name, type])) FROM system.columns
      WHERE database = 'lake' AND table = ${quoteString(name)}`);
    return Object.fromEntries(JSON.parse(pairs));
  }

  /** Every definition, to compare before and after. */
  definitions() {
    return this.sql(`SELECT create_table_query FROM system.tables
      WHERE lower(database) NOT IN ('system', 'information_schema') ORDER BY database, name`);
  }

  /**
   * Creates `[inbox.NAME → inbox.NAME_mv →] raw.NAME → raw.NAME_mv → lake.NAME`. A column is its type, or
   * `[type, expression]`; a `null` expression leaves it unfed. `select` replaces the whole SELECT, `tail` follows its
   * FROM, and `consumer` is true or more Kafka settings.
   */
  async flow(columns, { name = 'events', select, tail = '', consumer = false, engine } = {}) {
    const entries = Object.entries(columns).map(([column, spec]) => [column, ...[spec].flat()]);
    const items = entries
      .filter(([, , expression]) => expression !== null)
      .map(([column, type, expression]) => {
        const plain = `JSONExtract(message, ${quoteString(column)}, ${quoteString(type)})`;
        return `${expression ?? plain} AS ${quoteName(column)}`;
      });
    const [raw, on] = [`raw.${name}`, this.onCluster];
    await this.sql(
      `CREATE TABLE ${raw}${on} (message String, _topic String, _partition UInt64, _offset UInt64, sent_at DateTime64(3),
        loaded_at DateTime DEFAULT now()) ENGINE = ${this.mergeTree} PARTITION BY toYYYYMM(loaded_at) ORDER BY loaded_at`,
      `CREATE TABLE lake.${name}${on} (${entries.map(([column, type]) => `${quoteName(column)} ${type}`).join(', ')},
        sent_at DateTime64(3), loaded_at DateTime) ENGINE = ${engine ?? `${this.mergeTree} PARTITION BY toYYYYMM(sent_at) ORDER BY sent_at`}`,
      `CREATE MATERIALIZED VIEW ${raw}_mv${on} TO lake.${name}
        AS ${select ?? `SELECT ${items.join(', ')}, sent_at, loaded_at FROM ${raw} ${tail}`}`,
    );
    if (!consumer) return;
    await this.sql(
      `CREATE TABLE inbox.${name}${on} (message String) ENGINE = Kafka(kafka) SETTINGS kafka_topic_list = '${this.topic}',
        kafka_group_name = '${this.topic}-${name}', kafka_format = 'RawBLOB'${consumer === true ? '' : `, ${consumer}`}`,
      `CREATE MATERIALIZED VIEW inbox.${name}_mv${on} TO ${raw} AS SELECT message, _topic, _partition, _offset,
        ifNull(_timestamp_ms, now64(3)) AS sent_at, nowInBlock() AS loaded_at FROM inbox.${name}`,
    );
  }

  /** Writes messages into the raw table, as its consumer would. The times are SQL; `n` is the offset. */
  async load(messages, { name = 'events', loadedAt = 'now() - 600', sentAt = loadedAt, partition = 0 } = {}) {
    const rows = messages.map((message) => JSON.stringify([asText(message), this.#offset++]));
    const staging = `raw.loading_${randomUUID().slice(0, 8)}`;
    await this.sql(`CREATE TABLE ${staging} (message String, n UInt64) ENGINE = Memory`);
    try {
      await this.sql(
        `INSERT INTO ${staging} FORMAT JSONCompactEachRow ${rows.join('\n')}`,
        `INSERT INTO raw.${name} (message, _topic, _partition, _offset, sent_at, loaded_at)
          SELECT message, '${name}', ${partition}, n, ${sentAt}, ${loadedAt} FROM ${staging}`,
      );
    } finally {
      await this.sql(`DROP TABLE ${staging} SYNC`);
    }
  }

  /** Sends messages to Kafka. A Buffer or `null` goes as it is; `options` are those of kafkajs's `send`. */
  async produce(messages, options = {}) {
    this.#producer ??= (async () => {
      const kafka = new Kafka({ brokers: [this.broker], logLevel: logLevel.NOTHING });
      const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
      await producer.connect();
      return producer;
    })();
    const records = messages.map((message) => ({
      value: message === null || Buffer.isBuffer(message) ? message : asText(message),
    }));
    await (await this.#producer).send({ topic: this.topic, messages: records, ...options });
  }

  /** Produces `make(0)`, `make(1)`, … for at most two minutes. The result stops it, and gives the count. */
  startProducer(make) {
    const deadline = Date.now() + 120_000;
    let isRunning = true;
    const sending = (async () => {
      let sent = 0;
      while (isRunning && Date.now() < deadline) {
        await this.produce(times(8, () => make(sent++)));
        await sleep(20);
      }
      return sent;
    })();
    return () => {
      isRunning = false;
      return sending;
    };
  }

  /** Waits until the query gives this text. */
  eventually(query, expected) {
    return expect.poll(() => this.sql(query), { timeout: 60_000, interval: 150 }).toBe(String(expected));
  }

  /** Writes a file into the working folder; a list becomes one message a line. */
  write(name, content) {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, Array.isArray(content) ? content.map((message) => `${asText(message)}\n`).join('') : content);
    return path;
  }

  /** The options with which a test calls the library as the read-only user. */
  asReader(more) {
    return { url: this.engine.url, user: 'reader', password: PASSWORDS.reader, ...more };
  }

  /** The same with a config of its own, so that a baseline goes into the working folder. */
  inFolder(more) {
    return this.asReader({ config: this.write('drift.yaml', '{}'), ...more });
  }

  /** Starts `drift`. With `user: null` it is given no server. */
  spawn(args, { user = 'default', env = {} } = {}) {
    const login = user && {
      CLICKHOUSE_URL: this.engine.url,
      CLICKHOUSE_USER: user,
      CLICKHOUSE_PASSWORD: PASSWORDS[user],
    };
    return spawn(process.execPath, [this.cli, ...args], { cwd: this.folder, env: { TZ: 'UTC', ...login, ...env } });
  }

  async drift(args, options = {}) {
    const child = this.spawn(args, options);
    child.stdin.on('error', () => {}).end(options.stdin);
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
    return { code, stdout, stderr };
  }

  /** Runs `drift`, and expects exit code 0. */
  async succeed(args, options) {
    const result = await this.drift(args, options);
    expect(result.code, result.stderr + result.stdout).toBe(0);
    return result;
  }

  /** `drift check` as the read-only user. */
  async check(args = [], options = {}) {
    const result = await this.drift(['check', '--format', 'json', ...args], { user: 'reader', ...options });
    expect(result.stdout, result.stderr).toMatch(/^\{/);
    const { flows } = JSON.parse(result.stdout);
    const findings = flows.flatMap((flow) => flow.findings);
    const unchecked = flows.flatMap((flow) => (flow.status === 'unchecked' ? [`unchecked: ${flow.reason}`] : []));
    const find = (rule) => findings.find((finding) => finding.rule === rule);
    return { ...result, flows, findings, find, summary: [...summarize(findings), ...unchecked] };
  }

  /** `drift plan` as the read-only user, into a new folder. `up` and `down` are the files, in the order to run them. */
  async plan(args = [], options = {}) {
    const out = mkdtempSync(join(this.folder, 'migrations-'));
    const result = await this.succeed(['plan', '--out', out, ...args], { user: 'reader', ...options });
    const files = (ending) =>
      readdirSync(out)
        .sort()
        .flatMap((name) => (name.endsWith(ending) ? [join(out, name)] : []));
    return { ...result, out, up: files('.up.sql'), down: files('.down.sql').reverse() };
  }

  async apply(files) {
    expect(files, 'a migration').not.toEqual([]);
    for (const file of files) await this.succeed(['apply', file]);
  }

  /** Plans and applies. */
  async mend(args = []) {
    const plan = await this.plan(args);
    expect(plan.up, plan.stdout).not.toEqual([]);
    await this.apply(plan.up);
    return plan;
  }

  async disconnect() {
    await (await this.#producer)?.disconnect();
  }
}

const DATABASES = ['inbox', 'raw', 'lake'];

async function startEmbedded({ broker = inject('broker'), ...options }) {
  return { broker, engine: await startEngine({ broker, ...options }) };
}

/** Call once at the top of a test file. Each test starts with the empty databases `inbox`, `raw` and `lake`. */
export function useLab({ start = startEmbedded, ...options } = {}) {
  const lab = new Lab();
  beforeAll(async () => {
    Object.assign(lab, await start(options));
  });
  beforeEach(async () => {
    lab.folder = mkdtempSync(join(tmpdir(), 'drift-test-'));
    lab.topic = `topic-${randomUUID().slice(0, 8)}`;
    await lab.sql(...DATABASES.map((name) => `CREATE DATABASE ${name}${lab.onCluster}`));
    lab.engine.statements.length = 0;
  });
  afterEach(async () => {
    lab.engine.intercept = () => {};
    lab.engine.rewrite = (sql) => sql;
    const names = await lab.sql(`SELECT name FROM system.databases
      WHERE lower(name) NOT IN ('system', 'information_schema', 'default') ORDER BY name`);
    await lab.sql(...names.split('\n').map((name) => `DROP DATABASE ${quoteName(name)}${lab.onCluster} SYNC`));
    rmSync(lab.folder, { recursive: true });
  });
  afterAll(async () => {
    await lab.disconnect();
    await lab.engine.stop();
  });
  return lab;
}
