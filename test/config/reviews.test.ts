import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import fc from 'fast-check';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { z } from 'zod';
import { baselineFile } from '../../src/config/baseline.js';
import { formatBaseline, parseBaseline } from '../../src/config/baseline-format.js';
import { loadReviews } from '../../src/config/reviews.js';
import { configSchema } from '../../src/config/settings.js';
import { segmentOf } from '../../src/model/path.js';

const clicks = { database: 'lake', name: 'clicks' };
const DEFAULTS = { nullable: 'auto', skip: false, discriminator: null, maps: [], ignore: [] };
let folder = '';

beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), 'drift-config-'));
});
afterEach(() => rmSync(folder, { recursive: true }));

async function review(yaml, baseline) {
  const config = join(folder, 'drift.yaml');
  writeFileSync(config, yaml);
  if (baseline !== undefined) {
    mkdirSync(join(folder, '.drift'));
    writeFileSync(join(folder, '.drift', 'lake.clicks.json'), baseline);
  }
  return (await loadReviews({ config })).reviewOf(clicks);
}

const FULL = `nullable: never
flows:
  lake.other: { skip: true }
  lake.clicks:
    discriminator: meta.type
    maps: [labels, 'items[].attrs']
    ignore:
      - { rule: new-field, path: '"a.b".c' }
`;

test.each([
  ['as it is', FULL],
  ['with a byte order mark and CRLF', `\ufeff${FULL.replaceAll('\n', '\r\n')}`],
])('a config is read %s', async (_, yaml) => {
  expect((await review(yaml)).settings).toEqual({
    nullable: 'never',
    skip: false,
    discriminator: ['meta', 'type'],
    maps: [['labels'], ['items', '[]', 'attrs']],
    ignore: [{ rule: 'new-field', path: ['a.b', 'c'] }],
  });
});

test.each(['', '# nothing yet\n', 'flows:\n', 'flows:\n  lake.clicks:\n'])('%j gives the defaults', async (yaml) => {
  expect(await review(yaml)).toEqual({ settings: DEFAULTS, baseline: null });
});

test.each([
  ['nulable: never', /unknown key "nulable" \(the keys here are nullable, flows\)/],
  ['flows: { lake.clicks: { ingore: [] } }', /lake\.clicks.*unknown key "ingore"/],
  ['flows: { clicks: { skip: true } }', /clicks: name a flow by its target/],
  ['flows: { lake.clicks: { ignore: [{ rule: new }] } }', /ignore\[0\]\.rule.*new-field/],
  ['flows: { lake.clicks: { maps: [a..b] } }', /"a\.\.b" is not a path/],
  ['nullable: auto\nnullable: never', /not valid YAML: .*unique at line 2/],
  [Buffer.from('# Zoë', 'latin1'), /drift.yaml: it is not UTF-8 text/],
])('the mistake in %j is named', async (yaml, message) => {
  await expect(review(yaml)).rejects.toThrow(message);
});

test('a config file that is named must exist', async () => {
  await expect(loadReviews({ config: join(folder, 'no.yaml') })).rejects.toThrow(/--config .*no\.yaml.* not exist/);
});

test('the published JSON Schema is the one that validates; vitest --update rewrites it', async () => {
  const schema = z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' });
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot('../../drift.schema.json');
});

test('the baseline is read from beside the config, however an editor saved it', async () => {
  const baseline = { unread: [{ path: ['a'], reason: 'r' }], findings: [], always: [{ path: ['id'], kind: null }] };
  const text = `\ufeff${formatBaseline('lake.clicks', baseline).replaceAll('\n', '\r\n')}`;
  expect((await review('', text)).baseline).toEqual(baseline);
});

test.each([
  ['{\n<<<<<<< HEAD\n', /lake\.clicks\.json is broken: .*merge conflict/],
  ['', /lake\.clicks\.json is broken/],
  ['{"version": 1}', /is broken: at target/],
  ['{"version": 2, "other": true}', /has version 2.*Upgrade/],
])('the baseline %j is refused', async (text, message) => {
  await expect(review('', text)).rejects.toThrow(message);
});

const oddText = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('', '*', '[]', '\\*', 'a.b', '..', 'A', 'a'));

test('any path and reason survive the file', () => {
  const path = fc.array(fc.oneof(oddText.map(segmentOf), fc.constantFrom('[]', '*')), { minLength: 1 });
  const survives = fc.property(path, oddText, (path, reason) => {
    const baseline = { unread: [{ path, reason }], findings: [{ key: reason, share: 0.5 }], always: [] };
    expect(parseBaseline(formatBaseline(reason, baseline), 'file')).toEqual(baseline);
  });
  fc.assert(survives, { seed: 1 });
});

test('every target has a safe file of its own, even where case is ignored', () => {
  const named = (database, name) => basename(baselineFile({ database, name }, undefined)).toLowerCase();
  const pairs = ['a.b c', 'a b.c', 'a B', 'a b', 'a_b c', '.. /x', 'aux x', 'a é', 'a è', `a ${'x'.repeat(300)}`];
  const names = pairs.map((pair) => named(...pair.split(' ')));
  expect(new Set(names).size).toBe(pairs.length);
  for (const name of names) expect(name).toMatch(/^(?!aux\.)\w[\w.+-]{0,200}\.json$/);
});
