// The manual stays true: its commands run as written, and its links lead somewhere.
import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { parseConfig } from '../src/config/settings.js';
import { PASSWORDS } from './support/engine.js';
import { CLI, times, useLab } from './support/lab.js';

const lab = useLab();
const ROOT = fileURLToPath(new URL('..', import.meta.url));
const read = (file) => readFileSync(join(ROOT, file), 'utf8');
const filesIn = (folder, ending) =>
  readdirSync(join(ROOT, folder), { recursive: true }).flatMap((name) =>
    name.endsWith(ending) ? join(folder, name) : [],
  );
const PAGES = ['README.md', 'CHANGELOG.md', ...filesIn('docs', '.md')];

const blocks = (text, language) =>
  [...text.matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map(([, block]) => block);
const howTo = (heading) =>
  read('docs/how-to.md')
    .split('\n## ')
    .find((section) => section.startsWith(heading));

/** Runs the text's commands in bash, as the user that it last named. Each must exit as its comment says, or with 0. */
async function follow(text) {
  const outputs = [];
  let user = 'default';
  for (const line of blocks(text, 'sh').join('').trim().split('\n')) {
    if (line.startsWith('export ')) user = line.includes('drift_reader') ? 'reader' : 'default';
    if (/^(export|npm install) /.test(line)) continue;
    const env = {
      CLICKHOUSE_URL: lab.engine.url,
      CLICKHOUSE_USER: user,
      CLICKHOUSE_PASSWORD: PASSWORDS[user],
      PATH: process.env.PATH,
    };
    const script = line.replace(/^npx drift /, '"$0" "$1" ');
    const [code, output] = await new Promise((done) =>
      execFile(
        'bash',
        ['--norc', '-c', script, process.execPath, CLI],
        { cwd: lab.folder, env },
        (error, stdout, stderr) => done([error?.code ?? 0, stdout + stderr]),
      ),
    );
    expect(code, `${line}\n${output}`).toBe(Number(/# exits with (\d)/.exec(line)?.[1] ?? 0));
    outputs.push(output);
  }
  return outputs.join('');
}

/** 100 orders, of which the later ones have a coupon and more points than a UInt8 holds. */
async function shop(engine) {
  await lab.flow({ id: 'Int64', points: 'UInt8' }, { name: 'orders', consumer: true, engine });
  await lab.sql(
    'CREATE TABLE lake.daily_points (day Date, points UInt64) ENGINE = SummingMergeTree ORDER BY day',
    'CREATE MATERIALIZED VIEW lake.daily_points_mv TO lake.daily_points AS SELECT toDate(sent_at) AS day, sum(points) AS points FROM lake.orders GROUP BY day',
  );
  await lab.load(
    times(100, (id) => ({ id, debug: 'x', ...(id < 50 ? { points: 1 } : { points: 300, coupon: 'A' }) })),
    { name: 'orders' },
  );
}
const pointsIn = (table) => lab.sql(`SELECT sum(points) FROM lake.${table}`);

test('the guide leads to a green check and mended rows, and then the next producer can be checked', async () => {
  await shop();
  const definitions = (await lab.definitions())
    .split('\n')
    .sort((one, other) => one.includes(' VIEW ') - other.includes(' VIEW '));
  expect(await follow(read('docs/guide.md'))).toMatch(/LOSING DATA.*Rehearsed.*1 ok/s);
  expect([await pointsIn('orders'), await lab.count("lake.orders WHERE coupon = 'A'")]).toEqual(['15050', 50]);

  lab.write('migrations/1_first.up.sql', definitions.join(';\n'));
  lab.write('next.ndjson', [{ id: 1, points: 5000, coupon: 'B' }]);
  await follow(howTo('A producer is about to change'));
});

test('a key overflows', async () => {
  await shop('MergeTree ORDER BY (points, id)');
  await follow(howTo('A key overflows'));
  expect(await pointsIn('orders')).toBe('15050');
});

test('a finding is expected, and a rollup is stale', async () => {
  await shop();
  await follow(howTo('A finding is expected'));
  expect((await lab.check()).find('value-loss')).toBeUndefined();
  rmSync(join(lab.folder, '.drift'), { recursive: true });

  await lab.mend();
  await lab.sql('INSERT INTO lake.daily_points SELECT any(day), 7 FROM lake.daily_points');
  expect((await lab.drift(['backfill', '--all', '--execute'])).code).toBe(2);
  await follow(howTo('A rollup is stale'));
  expect(await pointsIn('daily_points')).toBe('15050');
});

test('the example config is valid', () => {
  const [example] = blocks(read('docs/configuration.md'), 'yaml');
  expect(Object.keys(parseConfig(example, 'drift.yaml').flows)).toEqual(['lake.clicks', 'lake.accounts']);
});

test('every link leads to a file and a heading, and the README lists every page', () => {
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const linksOf = (page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, file, anchor]) => [
      page,
      file ? join(dirname(page), file) : page,
      anchor,
    ]);
  const inCode = filesIn('src', '.ts').flatMap((file) =>
    [...read(file).matchAll(/(docs\/[\w-]+\.md)(?:#([\w-]+))?/g)].map(([, page, anchor]) => [file, page, anchor]),
  );
  const leadsNowhere = ([, file, anchor]) =>
    !existsSync(join(ROOT, file)) || (anchor && !anchorsOf(file).includes(anchor));
  expect([...PAGES.flatMap(linksOf), ...inCode].filter(leadsNowhere)).toEqual([]);
  expect(linksOf('README.md').map(([, file]) => file)).toEqual(expect.arrayContaining(PAGES.slice(1)));
});
