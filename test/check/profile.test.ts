// The profiler against a plain walker, with and without its shortcuts.
import fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { readCatalog } from '../../src/catalog/catalog.js';
import { isProven } from '../../src/check/measure/loss/proof.js';
import { buildPrefilter } from '../../src/check/measure/profile/prefilter.js';
import { MESSAGE } from '../../src/check/measure/profile/prefilter-counters.js';
import { profileWithPrefilter } from '../../src/check/measure/profile/prefiltered-profile.js';
import { firstDescent, profileMessages } from '../../src/check/measure/profile/profile.js';
import { profileJson } from '../../src/check/measure/profile/profiler.js';
import { Scan } from '../../src/check/measure/scan.js';
import { ReadTree } from '../../src/check/view/read-tree.js';
import { readView } from '../../src/check/view/read-view.js';
import { connect } from '../../src/clickhouse/connect.js';
import { segmentOf } from '../../src/model/path.js';
import { nodesUnder, tallyOf } from '../../src/model/profile.js';
import { countOf } from '../../src/model/tally.js';
import { inferType } from '../../src/plan/infer/types.js';
import { formatType, scalar } from '../../src/sql/types.js';
import { times, useLab } from '../support/lab.js';

const lab = useLab();
let connection = null;
beforeAll(async () => {
  connection = await connect({ url: lab.engine.url });
});
afterAll(() => connection.close());

function kindOf(value) {
  if (value === null) return 'null';
  if (typeof value === 'number') return Number.isInteger(value) ? (value < 0 ? 'negative' : 'integer') : 'float';
  if (typeof value !== 'object') return typeof value === 'boolean' ? 'bool' : 'string';
  const name = Array.isArray(value) ? 'Array' : 'Object';
  return Object.keys(value).length === 0 ? `empty${name}` : name.toLowerCase();
}

/** For each path: how many messages have it, and how often each kind occurs. */
function walk(messages) {
  const paths = {};
  for (const message of messages) {
    const seen = new Set();
    const visit = (value, path) => {
      const id = JSON.stringify(path);
      paths[id] ??= { messages: 0, kinds: {} };
      if (seen.size < seen.add(id).size) paths[id].messages++;
      paths[id].kinds[kindOf(value)] = (paths[id].kinds[kindOf(value)] ?? 0) + 1;
      if (value === null || typeof value !== 'object') return;
      for (const [key, child] of Object.entries(value))
        visit(child, [...path, Array.isArray(value) ? '[]' : segmentOf(key)]);
    };
    visit(message, []);
  }
  return paths;
}

const listed = ({ root }) =>
  Object.fromEntries(
    nodesUnder(root).map((node) => [
      JSON.stringify(node.path),
      {
        messages: countOf(tallyOf(node)),
        kinds: Object.fromEntries([...node.kinds].map(([kind, { occurrences }]) => [kind, occurrences])),
      },
    ]),
  );

const scanAll = () =>
  new Scan(
    { connection, table: 'raw.events', timeColumn: 'loaded_at', locator: null },
    { conditions: [], definitions: new Map(), slice: '0', showValues: false, settings: { text: null } },
  );

async function reload(messages, spell = JSON.stringify) {
  await lab.sql('TRUNCATE TABLE raw.events');
  await lab.load(
    messages.map((message) => spell(message)),
    { loadedAt: 'now() - 600 + n % 50' },
  );
}

const key = fc.constantFrom('a', 'b', 'id', 'tags', '', '*', '[]', 'a.b', 'q"uote', 'ü', 'back\\slash');
const leaf = fc.oneof(
  fc.constantFrom(null, true, 0.5, -2.25, 3e9, '', '"id":', '{"a":1}', 'x\\', '}]'),
  fc.integer({ min: -300, max: 300 }),
);
const { object } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 5 }, leaf, tie('object'), fc.array(tie('value'), { maxLength: 3 })),
  object: fc.dictionary(key, tie('value'), { maxKeys: 4, noNullPrototype: true }),
}));
const NO_GUIDE = { tree: new ReadTree(), maps: [], accepted: [], isQuiet: () => true };

test('the descent counts what a plain walker counts', async () => {
  await lab.flow({ unused: 'String' });
  const property = fc.asyncProperty(
    fc.array(fc.oneof(object, fc.array(object)), { minLength: 1, maxLength: 25 }),
    async (messages) => {
      await reload(messages);
      expect(listed(await profileMessages(scanAll(), firstDescent('message', NO_GUIDE, false), NO_GUIDE))).toEqual(
        walk(messages),
      );
    },
  );
  await fc.assert(property, { seed: 20, numRuns: 12, endOnFailure: true });
});

const usual = fc.record(
  {
    id: fc.integer({ min: 0, max: 99 }),
    note: fc.constantFrom('x', '"id":', null),
    who: fc.record({ id: fc.integer({ min: 0, max: 9 }), ok: fc.boolean() }, { requiredKeys: [] }),
    tags: fc.array(fc.record({ n: fc.constantFrom(1, 2, null) }, { requiredKeys: [] }), { maxLength: 2 }),
    nums: fc.array(fc.integer({ min: 0, max: 99 }), { maxLength: 3 }),
    fresh: fc.record({ deep: fc.constantFrom('x', null) }),
  },
  { requiredKeys: ['id'] },
);

/** Puts a value somewhere in a message, in place of what was there or under a new key. */
function mutate(message, steps, value) {
  const copy = structuredClone(message);
  let holder = copy;
  for (const step of steps.slice(1)) {
    const inner = Object.values(holder)[step % Math.max(1, Object.keys(holder).length)];
    if (inner !== null && typeof inner === 'object') holder = inner;
  }
  const keys = [...Object.keys(holder), Array.isArray(holder) ? holder.length : 'a'];
  holder[keys[steps[0] % keys.length]] = value;
  return copy;
}

test('the prefilter changes no count and no proof', async () => {
  await lab.flow({
    id: 'UInt8',
    note: 'String',
    who: 'Tuple(id Int32, ok Bool)',
    tags: 'Array(Tuple(n Int16))',
    nums: 'Array(UInt8)',
  });
  const [flow] = (await readCatalog(connection)).flows;
  const { reads, documents } = readView(flow);
  const tree = ReadTree.of(reads, documents[0]);
  const guide = { ...NO_GUIDE, tree };
  const start = firstDescent('message', guide, false);
  const mutant = fc.tuple(usual, fc.array(fc.nat(9), { minLength: 1, maxLength: 3 }), fc.oneof(leaf, object));
  const spellings = fc.constantFrom(
    JSON.stringify,
    (message) => JSON.stringify(message, null, 1),
    (message) => JSON.stringify(message, null, 1).replace(/\n */g, ' '),
  );
  let admitted = 0;
  const property = fc.asyncProperty(
    fc.array(usual, { minLength: 40, maxLength: 40 }),
    fc.array(mutant, { minLength: 8, maxLength: 8 }),
    spellings,
    async (plain, mutants, spell) => {
      await reload(plain, spell);
      const pilot = await profileMessages(scanAll(), start, guide);
      const messages = [...plain, ...mutants.map((parts) => mutate(...parts))];
      await reload(messages, spell);
      const prefilter = buildPrefilter({
        profile: pilot,
        tree,
        isHarmless: (path) => tree.knows(path),
        shapes: new Map(),
      });
      const short = await profileWithPrefilter(scanAll(), pilot.descent, guide, prefilter);
      const long = await profileMessages(scanAll(), start, guide);
      const [{ passed }] = await connection.rows(
        `SELECT toUInt32(countIf(${prefilter.condition})) AS passed FROM (SELECT message AS ${MESSAGE} FROM raw.events)`,
      );
      admitted += passed;

      // What lies inside a value that is taken whole is no one's business.
      const matters = (id) =>
        !JSON.parse(id).some((_, length, path) => tree.at(path.slice(0, length)).some((one) => one.isTakenWhole));
      const counts = (paths) =>
        Object.fromEntries(
          Object.entries(paths).flatMap(([id, { messages: count }]) => (matters(id) ? [[id, count]] : [])),
        );
      const nulls = ({ root }) =>
        Object.fromEntries(
          nodesUnder(root).flatMap(({ path, kinds }) =>
            matters(JSON.stringify(path)) && kinds.has('null') ? [[path, countOf(kinds.get('null'))]] : [],
          ),
        );
      expect(counts(listed(short))).toEqual(counts(walk(messages)));
      expect(nulls(short)).toEqual(nulls(long));
      expect(reads.map((read) => isProven(read, () => short.root))).toEqual(
        reads.map((read) => isProven(read, () => long.root)),
      );
    },
  );
  await fc.assert(property, { seed: 21, numRuns: 12, endOnFailure: true });
  expect(admitted).toBeGreaterThanOrEqual(12 * 40);
});

test('values at a path that the pilot saw only as null keep their own kinds', async () => {
  await lab.flow({ id: 'Int64', ref: ['Nullable(UUID)', "toUUIDOrNull(JSONExtractString(message, 'ref'))"] });
  await lab.load(times(6000, (id) => ({ id, ref: id < 5900 ? null : id % 2 === 0 ? 'none' : true })));
  const { summary, find } = await lab.check();
  expect([summary, find('type-mismatch').count]).toEqual([['type-mismatch ref'], 100]);
  expect(find('type-mismatch').detail).toContain('the messages have booleans, strings');
});

test('a number that ClickHouse prints as an integer too long to parse hides nothing', async () => {
  await lab.flow({ wei: ['Float64', "JSONExtractFloat(message, 'tx', 'wei')"] });
  await lab.load(['{"tx":{"wei":2.5e19,"gas":{"used":[1e20,1e20,1e20]}}}']);
  expect((await lab.check()).summary).toEqual(['new-field tx.gas']);
});

/** A key with no digit, which no one would take for data. */
const word = (number) =>
  [...number.toString(26)].map((digit) => String.fromCharCode(97 + Number.parseInt(digit, 26))).join('');

test('thousands of paths are each counted, although some share a bucket', async () => {
  await lab.flow({ unused: 'String' });
  const messages = times(3, (nth) => Object.fromEntries(times(4000, (index) => [word(index), nth])));
  await reload(messages);
  const profile = await profileMessages(scanAll(), firstDescent('message', NO_GUIDE, false), NO_GUIDE);
  expect([profile.isComplete, profile.descent.apart.length > 0]).toEqual([true, true]);
  expect(listed(profile)).toEqual(walk(messages));
});

test('past the limit on paths, a flow with nothing to report is unchecked', async () => {
  await lab.flow({ id: 'Int64', late: 'Nullable(Int64)' });
  lab.write('drift.yaml', 'flows: { lake.events: { ignore: [{ rule: new-field }] } }');
  const group = Object.fromEntries(times(150, (index) => [word(index), 1]));
  await lab.load([{ id: 1, ...Object.fromEntries(times(150, (index) => [`group_${word(index)}`, group])) }]);
  const { code, summary } = await lab.check();
  expect([code, summary]).toEqual([2, [expect.stringContaining('too many paths')]]);
});

test('past the limit on depth, the report says what was not inspected', async () => {
  await lab.flow({ id: 'Int64' });
  await lab.load([`{"id":1,"deep":${'{"a":'.repeat(200)}1${'}'.repeat(200)}}`]);
  const { summary, flows } = await lab.check();
  expect([summary, flows[0].notes]).toEqual([
    ['new-field deep'],
    [expect.stringMatching(/deeper than \d+ levels.*deep/)],
  ]);
});

test('the prefilter changes no type that plan would infer, nor the order of the keys', async () => {
  await lab.flow({ id: 'Int64', whole: ['String', "JSONExtractRaw(message, 'whole')"] });
  const [flow] = (await readCatalog(connection)).flows;
  const { reads, documents } = readView(flow);
  const guide = { ...NO_GUIDE, tree: ReadTree.of(reads, documents[0]) };
  const values = {
    z: '7',
    at: '"2025-05-06T07:08:09.1Z"',
    day: '"2025-05-06"',
    ok: 'true',
    list: '[1]',
    part: '{"b":-1,"a":"x"}',
    whole: '{"n":1}',
  };
  const spell = (changed = {}) =>
    `{"id":1,${Object.entries({ ...values, ...changed }).map(([name, value]) => `"${name}":${value}`)}}`;
  const odd = fc.constantFrom(
    '-7',
    '7.0',
    '7e2',
    '9223372036854775808',
    'null',
    '"x"',
    '"2025-05-06T07:08:09.123Z"',
    '"2025-05-06"',
    '[1.0]',
    '[null]',
    '[]',
    '{}',
    '{"b":1}',
    '{"n":1.5}',
    '{"n":1,"m":2}',
  );
  const changes = fc.dictionary(fc.constantFrom(...Object.keys(values)), odd, { minKeys: 7 });
  for (const changed of fc.sample(changes, { seed: 18, numRuns: 8 })) {
    await lab.sql('TRUNCATE TABLE raw.events');
    const late = Object.entries(changed).map(([name, value]) => spell({ [name]: value }));
    await lab.load([...times(1100, () => spell()), ...late]);
    const [short, long] = await Promise.all(
      ['types', 'all'].map((detail) => profileJson(scanAll(), { document: 'message', expected: 1e6, detail }, guide)),
    );
    const types = ({ root }) =>
      nodesUnder(root)
        .map(
          (node) =>
            `${node.path} ${formatType(inferType(node) ?? scalar('Nothing'))
              .split(/[(,) ]+/)
              .sort()}`,
        )
        .sort();
    expect(short.admitted).toBeDefined();
    expect(types(short)).toEqual(types(long));
    expect([...short.root.children.keys()]).toEqual(['id', ...Object.keys(values)]);
  }
});
