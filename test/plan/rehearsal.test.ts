import { expect, test } from 'vitest';
import { added, draft, modified, veto } from '../support/changes.js';
import { useLab } from '../support/lab.js';

const lab = useLab({ consumes: false });
const refusal = (pattern) => expect.stringContaining(pattern);

test("what the table's definition forbids is refused with its cause", async () => {
  const columns = { id: 'Int32', summed: 'Int32', delta: 'Int32', base: 'Int32', free: 'Int32', until: 'DateTime' };
  await lab.flow(columns, { engine: 'MergeTree ORDER BY id TTL until + INTERVAL 99 YEAR' });
  await lab.sql(`ALTER TABLE lake.events ADD PROJECTION totals (SELECT sum(summed)), ADD INDEX by_free free TYPE minmax,
    MODIFY COLUMN delta CODEC(DoubleDelta), ADD COLUMN next Int64 DEFAULT base + 1`);
  expect(
    await veto(
      lab,
      modified('id', 'Int32', 'Int64'),
      modified('summed', 'Int32', 'Int64'),
      modified('delta', 'Int32', 'String'),
      modified('base', 'Int32', 'String'),
      modified('until', 'DateTime', 'Nullable(DateTime)'),
      ...['delta', 'base', 'free'].map((name) => modified(name, 'Int32', 'Int64')),
      added('tier', 'String'),
    ),
  ).toEqual([
    ...['sorting key', 'projection totals', 'DoubleDelta', 'DEFAULT of next', 'TTL'].map(refusal),
    null,
    null,
    null,
    null,
  ]);
});

test('a type that would change a stored value is refused, inside containers too', async () => {
  const cases = [
    ['Int64', '9007199254740993', 'Float64', true],
    ['Int64', '9007199254740992', 'Float64', false],
    ['Int64', '-1', 'UInt64', true],
    ['Decimal(18, 2)', "'19.99'", 'Float64', false],
    ['Float64', '1.5', 'Int64', true],
    ['Float32', '0.1', 'Float64', false],
    ['String', "'N/A'", 'Nullable(Int64)', true],
    ['String', "''", 'Nullable(Int64)', false],
    ['String', "'12'", 'Int64', false],
    ['String', "'01234'", 'Int64', true],
    ['String', "'0.5'", 'Float64', false],
    ['String', "'2024-01-02 03:04:05'", 'Date', true],
    ['String', "'2024-01-02 03:04:05.6789'", 'DateTime64(3)', true],
    ['String', "'2024-01-02 03:04:05.6780'", 'DateTime64(3)', false],
    ['DateTime', 'now()', 'DateTime64(3)', false],
    ['DateTime64(3)', "'2024-01-02 03:04:05.678'", 'DateTime', true],
    ["Enum8('a' = 1)", "'a'", "Enum8('a' = 1, 'b' = 2)", false],
    ['LowCardinality(String)', "'a'", 'String', false],
    ['Array(Tuple(n Int64))', '[tuple(9007199254740993)]', 'Array(Tuple(s String, n Float64))', true],
    ['Array(Tuple(n Int64))', '[tuple(5)]', 'Array(Tuple(s String, n Float64))', false],
    ['Tuple(a Int8, b Int8)', '(1, 2)', 'Tuple(a Int8, c Int8)', true],
    ['Tuple(Int8, String)', "(1, 'a')", 'Tuple(a Int8, b String)', false],
    ['Map(String, Int64)', "map('a', 300)", 'Map(String, Int8)', true],
  ];
  await lab.flow(Object.fromEntries(cases.map(([from], index) => [`c${index}`, from])));
  await lab.sql(
    `INSERT INTO lake.events SELECT ${cases.map(([, value], index) => `${value} AS c${index}`)}, now(), now()`,
  );
  const reasons = await veto(lab, ...cases.map(([from, , type], index) => modified(`c${index}`, from, type)));
  expect(reasons).toEqual(cases.map(([, , , isLossy]) => (isLossy ? refusal('stored in 1 row') : null)));
});

test('a type that makes a dependent throw is refused, and names the dependent', async () => {
  await lab.flow({ amount: 'Int32', user: 'Int32' });
  await lab.sql(
    'CREATE TABLE lake.totals (total Int64) ENGINE = MergeTree ORDER BY ()',
    'CREATE MATERIALIZED VIEW lake.totals_mv TO lake.totals AS SELECT sum(amount) AS total FROM lake.events',
    'CREATE MATERIALIZED VIEW lake.users_mv ENGINE = Memory AS SELECT user FROM lake.events WHERE amount > 9',
  );
  expect(
    await veto(
      lab,
      modified('amount', 'Int32', 'String'),
      modified('user', 'Int32', 'String'),
      modified('user', 'Int32', 'Nullable(Int32)'),
      modified('amount', 'Int32', 'Int64'),
    ),
  ).toEqual([refusal('totals_mv'), refusal('users_mv'), refusal('users_mv'), null]);
  await lab.sql('ALTER TABLE lake.users_mv MODIFY QUERY SELECT user FROM lake.events WHERE amount > 9 AND user > 0');
  expect(await veto(lab, modified('user', 'Int32', 'Nullable(Int32)'))).toEqual([null]);
  const { text } = await draft(lab, () => ({ columns: [modified('amount', 'Int32', 'Int64')] }));
  expect(text).toContain('Hazard: lake.totals_mv uses amount');
});

test('a new view that throws on the examples fails its rehearsal, and the server is only read', async () => {
  await lab.flow({ id: 'Int64' }, { consumer: true });
  const change = () => ({ select: "SELECT toInt64(JSONExtractString(message, 'id')) AS id FROM raw.events" });
  const { outcome } = await draft(lab, change, { examples: [JSON.stringify({ message: '{"id":"private"}' })] });
  expect(outcome).toMatchObject({ status: 'failed', reason: expect.stringContaining('after up, inserts throw') });
  expect(outcome.reason).not.toContain('private');
  expect(lab.engine.statements.filter((sql) => !sql.startsWith('SELECT'))).toEqual([]);
});

test('a migration that leaves another table than it planned fails its rehearsal', async () => {
  await lab.flow({ id: 'Int64' });
  // ClickHouse makes one column of each element.
  const { outcome } = await draft(lab, () => ({ columns: [added('tags', 'Nested(name String)')] }));
  expect(outcome).toMatchObject({
    status: 'failed',
    reason: expect.stringMatching(/after up, lake.events is not as planned/),
  });
});

test('the plan for a Null target is rehearsed', async () => {
  await lab.flow({ id: 'UInt8' }, { engine: 'Null' });
  await lab.load([{ id: 300, tier: 'gold' }]);
  expect((await lab.plan()).stdout).toContain('Rehearsed on the embedded engine');
});

test('a SELECT that only the embedded engine can run is not written, even where the messages come from a file', async () => {
  await lab.flow({ id: 'Int64' });
  // As a release that lacks the function.
  lab.engine.rewrite = (sql) => sql.replaceAll('parseDateTime64BestEffortOrNull(', 'notInventedYet(');
  const { up, stdout } = await lab.plan(['--sample', lab.write('s.ndjson', [{ id: 1, at: '2024-01-02T03:04:05Z' }])]);
  expect([up, stdout]).toEqual([[], expect.stringMatching(/refuses the new SELECT: .*notInventedYet/s)]);
});
