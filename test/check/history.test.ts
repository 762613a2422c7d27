// A change that is older than the window shows against the messages from before it. What nothing can tell from a
// harmless state is named on the flow's line.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { accept } from '../../src/check/baseline/accept.js';
import { check } from '../../src/index.js';
import { summarize, times, useLab } from '../support/lab.js';

const lab = useLab({ consumes: false });

const spread = (make, hoursAgo, hours, count = 300) =>
  lab.load(
    times(count, (n) => ({ n, ...make(n) })),
    { loadedAt: `now() - ${hoursAgo * 3600} + intDiv((n - min(n) OVER ()) * ${hours * 3600}, ${count})` },
  );

/** `older` are the producer's states on the days before, oldest first. Each state gives 300 messages. */
async function produce(older, today) {
  for (const [index, make] of older.entries()) await spread(make, 24 * (older.length - index + 1), 20);
  await spread(today, 21, 20);
}

/** The findings, and then each doubt and each column that is not verified after a question mark. */
async function verdict(more) {
  const { flows } = await check(lab.inFolder(more));
  expect(
    flows.flatMap(({ reason, notes }) => [reason ?? [], notes.filter((note) => /\([A-Z_]+\)/.test(note))].flat()),
  ).toEqual([]);
  return flows
    .flatMap(({ findings, doubts = [] }) => [
      ...summarize(findings),
      ...doubts.map(({ question }) => `? ${question}`),
      ...findings.flatMap(({ rule, column }) => (rule === 'unverified-column' ? `? ${column}` : [])),
    ])
    .join('; ');
}

const text = (key) => `JSONExtractString(message, '${key}')`;
const int = (key) => `JSONExtractInt(message, '${key}')`;
const always = (message) => () => message;
const turns =
  (...messages) =>
  (n) =>
    messages[n % messages.length];
const from = (first, before, after) => (n) => (n < first ? before : after)(n);

function cases(columns, flow, table) {
  test.each(table)('%s', async (_, older, today, expected) => {
    await lab.flow({ n: 'Int64', ...columns }, flow);
    await produce(older, today);
    expect(await verdict()).toBe(expected);
  });
}

describe('a list that is read by position', () => {
  const paid = (count) => always({ paid: times(count, () => ({ sum: 5 })) });
  const grown = (count) => `? whether the view should take more of paid, which has grown in ${count} messages`;
  const sum = (index) => `JSONExtractInt(message, 'paid', ${index}, 'sum')`;
  cases({ first: ['Int64', sum(1)] }, {}, [
    ['grows in the window', [], from(150, paid(1), paid(2)), grown(150)],
    ['grows in a few messages', [], (n) => paid(n >= 200 && n % 5 === 0 ? 2 : 1)(), grown(20)],
    ['has grown before it', [paid(1), paid(1)], paid(2), grown(300)],
    ['was always longer', [paid(2)], paid(3), ''],
    ['was always longer at times', [], (n) => paid(1 + (n % 2))(), ''],
  ]);
  cases({ first: ['Int64', "JSONExtractInt(JSONExtractArrayRaw(message, 'paid')[1], 'sum')"] }, {}, [
    ['grows, where it is taken out first', [], from(150, paid(1), paid(2)), grown(150)],
  ]);
  const nested = (count) => always({ orders: [paid(count)()] });
  cases({ first: ['Int64', "JSONExtractInt(message, 'orders', 1, 'paid', 1, 'sum')"] }, {}, [
    ['grows inside another', [], from(150, nested(1), nested(2)), grown(150).replace('paid', 'orders[].paid')],
  ]);
  cases({ both: ['Int64', `${sum(1)} + ${sum(2)}`] }, {}, [
    ['outgrows the positions that are read', [], from(150, paid(2), paid(3)), grown(150)],
  ]);
  cases({ first: ['Int64', sum(1)], paid: 'Array(Tuple(sum Int64))' }, {}, [
    ['grows, and is also stored whole', [], from(150, paid(1), paid(2)), ''],
  ]);
});

describe("a map's values", () => {
  const whole = always({ fees: { a: 1, b: 2 } });
  cases({ fees: 'Map(String, Int64)' }, {}, [
    ['gain a key that holds null', [], from(150, whole, always({ fees: { a: 1, b: 2, c: null } })), ''],
    ['all turn null', [], from(150, whole, always({ fees: { a: null, b: null } })), 'presence-drop fees.*'],
  ]);
});

describe('a field', () => {
  const [has, isNull, lacks] = [always({ tip: 2 }), always({ tip: null }), always({})];
  const some = turns({ tip: 2 }, {}, {});
  const flaps = (n) => (Math.floor(n / 50) % 2 ? {} : { tip: 2 });
  const byDay = (n) => (n % 150 < 75 || n % 5 === 0 ? {} : { tip: 2 });
  cases({ tip: 'Int64' }, {}, [
    ['null since before the window', [has, isNull], isNull, 'presence-drop tip'],
    ['optional, and now always null', [some], isNull, 'presence-drop tip'],
    ['left out by one producer since before the window', [has, some], some, 'presence-drop tip'],
    ['gone after the first few of the window', [has], from(20, has, lacks), 'presence-drop tip'],
    ['coming and going for the first time', [has], flaps, 'presence-drop tip'],
    ['null, with nothing older', [], isNull, '? why tip is missing in 300 messages'],
    ['gone after a few, with nothing older', [], from(20, has, lacks), '? why tip is missing in 280 messages'],
    ['coming and going as ever', [flaps], flaps, '? why tip is missing in 150 messages'],
    ['null as ever', [isNull], isNull, ''],
    ['optional, and rarer', [turns({ tip: 2 }, { tip: 2 }, {})], turns({ tip: 2 }, {}, {}, {}, {}), ''],
    ['optional, with hours of its own', [byDay, byDay], byDay, ''],
    ['optional, and away for the first time', [some], byDay, '? why tip is missing in 180 messages'],
    ['optional as ever', [some], some, ''],
    ['new, and optional', [lacks, some], some, ''],
    ['mended before the window', [has, isNull], has, ''],
  ]);
  cases({ city: ['String', "JSONExtractString(message, 'home', 'city')"] }, {}, [
    [
      'in an object that is now null',
      [always({ home: { city: 'a' } })],
      always({ home: null }),
      'presence-drop home.city',
    ],
  ]);

  const [ride, ping] = [{ type: 'ride', tip: 2 }, { type: 'ping' }];
  cases({ type: 'String', tip: 'Int64' }, {}, [
    ['not in a kind that began before the window', [always(ride), turns(ride, ping)], turns(ride, ping), ''],
    [
      'not in a known kind that is now all that comes',
      [turns(...times(29, () => ride), ping)],
      from(150, always(ride), always(ping)),
      '',
    ],
    ['gone from one of two kinds', [turns(ride, { ...ping, tip: 1 })], turns(ride, ping), 'presence-drop tip'],
  ]);

  test('that the baseline has in every message may be missing in a new kind', async () => {
    await lab.flow({ n: 'Int64', type: 'String', tip: 'Int64' });
    await spread(always(ride), 20, 5);
    await accept(lab.inFolder());
    await spread(turns(ride, ping), 10, 5);
    expect(await verdict()).toBe('');
    await spread(always({ type: 'ride' }), 1, 0, 1);
    expect(await verdict()).toBe('presence-drop tip');
  });

  test('may be missing in bursts that the older sample has not met', async () => {
    await lab.flow({ n: 'Int64', tip: 'Int64' });
    for (const hoursAgo of [100, 50]) await spread(from(25_000, has, lacks), hoursAgo, 0.01, 27_000);
    await spread(turns(...times(12, () => ({ tip: 2 })), {}), 21, 20, 1300);
    expect(await verdict()).toBe('? why tip is missing in 100 messages');
  });

  test('is looked up in a part of a large batch', async () => {
    await lab.flow({ n: 'Int64', tip: 'Int64' });
    await spread(has, 100, 0, 3000);
    await spread(isNull, 1, 0);
    expect(await verdict()).toBe('presence-drop tip');
  });
});

describe('a computed column', () => {
  const state = (...words) => turns(...words.map((word) => ({ state: word })));
  cases({ up: ['Bool', `${text('state')} = 'up'`] }, {}, [
    [
      'a flag meets a new word',
      [],
      from(200, state('up', 'down'), state('fine', 'down')),
      '? up in 50 messages with text that the view does not name',
    ],
    [
      'a flag met it before the window',
      [state('up', 'down')],
      state('up', 'fine', 'down'),
      '? up in 100 messages with text that the view does not name',
    ],
    ['a flag for a rare word', [state('down', 'idle')], state('down', 'idle'), ''],
    ['a flag meets the words that it always did', [state('up', 'down')], state('up', 'down', 'down'), ''],
  ]);
  const pages = (name) => (n) => ({ url: `/${n % 3 ? 'item' : name}/${n}` });
  cases({ pays: ['Bool', `${text('url')} LIKE '/pay/%'`] }, {}, [
    ['free text has what a flag looks for', [pages('pay')], pages('pay'), ''],
    ['it no longer has', [pages('pay')], pages('buy'), '? pays in 300 messages with text that the view does not name'],
  ]);
  cases({ rate: ['Int64', `intDivOrZero(${int('km')}, ${int('hours')})`] }, {}, [
    ['a divisor is zero', [], from(200, always({ km: 9, hours: 3 }), always({ km: 9, hours: 0 })), '? rate'],
    ['a quotient is zero', [], always({ km: 1, hours: 3 }), ''],
  ]);
  cases({ ends: ['DateTime', `toDateTime(${int('start')} + ${int('length')})`] }, {}, [
    [
      'a time from two fields gets milliseconds',
      [],
      turns({ start: 1.75e9, length: 5 }, { start: 1.75e12, length: 5 }),
      'value-loss ends',
    ],
    ['a time from two fields is right', [], turns({ start: 1.75e9, length: 5 }, { start: 3e8, length: 1e9 }), ''],
  ]);
  const links = turns({ url: '?ref=a' }, { url: '/' });
  const plain = always({ url: '/' });
  cases({ ref: ['String', `extract(${text('url')}, 'ref=([a-z]+)')`] }, {}, [
    ['a pattern stops matching for the first time', [links], from(150, links, plain), 'presence-drop ref'],
    ['a pattern has stopped matching before', [links, plain, links], from(150, links, plain), '? ref'],
  ]);
});

describe('a join', () => {
  const table = (name, key) =>
    `JOIN (SELECT toString(number) AS code, 'x' AS label, if(number < 3, 'y', '') AS note FROM numbers(5)) AS ${name} ON ${name}.code = ${text(key)}`;
  const lot = (...codes) => turns(...codes.map((code) => ({ lot: code })));
  cases({}, { tail: `INNER ${table('lots', 'lot')}` }, [
    ['has missed a share since before the window', [lot('1')], lot('1', '9'), 'rows-filtered lot'],
    ['begins to miss a share', [], from(150, lot('1'), lot('1', '9')), 'rows-filtered lot'],
    ['always missed a share', [lot('1', '8')], lot('1', '9'), '? why the join leaves out 150 messages'],
    ['misses none', [lot('1', '8')], lot('1'), ''],
  ]);
  cases({ label: ['String', 'lots.label'], note: ['String', 'lots.note'] }, { tail: `LEFT ${table('lots', 'lot')}` }, [
    ['on the left has found nothing since before the window', [lot('1')], lot('9'), 'presence-drop label; ? note'],
    ['on the left finds rows with a blank', [lot('1')], lot('4'), '? note'],
    ['on the left finds its rows', [lot('1', '4')], lot('1', '4'), ''],
  ]);
  cases(
    { label: ['String', 'lots.label'], gate: ['String', "if(gates.label = '', 'unknown', gates.label)"] },
    { tail: `LEFT ${table('lots', 'lot')} LEFT ${table('gates', 'way')}` },
    [
      [
        'one of two finds nothing',
        [],
        from(150, always({ lot: '1', way: '1' }), always({ lot: '1', way: 'G1' })),
        'presence-drop gate',
      ],
    ],
  );
});

describe('a filter', () => {
  const kind = (...kinds) => turns(...kinds.map((one) => ({ kind: one })));
  cases({}, { tail: `WHERE ${text('kind')} IN ('in', 'out')` }, [
    [
      'a wanted value gave way before the window',
      [kind('in', 'out'), kind('in', 'exit')],
      kind('in', 'exit'),
      'rows-filtered kind',
    ],
    [
      'some producers send another word',
      [kind('in', 'out')],
      kind('in', 'out', 'exit'),
      '? why the view leaves out 100 messages',
    ],
    ['some producers send a blank', [], from(150, kind('in'), kind('in', '')), '? why the view leaves out 75 messages'],
    ['leaves out what it always did', [kind('in', 'ping')], kind('in', 'ping', 'ping'), ''],
    ['leaves out a kind, and the window is all there is', [], kind('in', 'ping'), ''],
    ['kinds take turns', [kind('in'), kind('sweep')], from(150, kind('in'), kind('sweep')), ''],
    [
      'takes a rare kind, and none today',
      [from(3, kind('in'), kind('ping'))],
      kind('ping'),
      '? any column, as the view takes none of 300 messages',
    ],
    ['took a common kind, and none today', [kind('in', 'ping')], kind('ping'), 'no-messages'],
    [
      'took a rare kind, which has another name',
      [from(3, kind('in'), kind('ping'))],
      from(3, kind('enter'), kind('ping')),
      'no-messages; ? why the view leaves out 3 messages',
    ],
  ]);
  const [plate, tag] = [
    { plate: 'a', bay: 1 },
    { tag: 'a', bay: 1 },
  ];
  cases({ bay: 'Int64' }, { tail: `WHERE ${text('plate')} != ''` }, [
    ['its key got an unlike name before the window', [always(plate)], always(tag), 'no-messages; rows-filtered plate'],
    [
      'half the producers dropped its key before the window',
      [always(plate)],
      turns(plate, { bay: 1 }),
      'rows-filtered plate',
    ],
    [
      'more and more lack its key',
      [turns(plate, plate, plate, { bay: 1 })],
      turns(plate, { bay: 1 }, { bay: 1 }),
      '? why the view leaves out 200 messages',
    ],
    [
      'a second outage is reported like the first',
      [from(200, always(plate), always({ bay: 1 })), always(plate)],
      from(150, always(plate), always({ bay: 1 })),
      'rows-filtered plate',
    ],
  ]);
  test('messages without its key come on top of the usual ones', async () => {
    await lab.flow({ n: 'Int64', bay: 'Int64' }, { tail: `WHERE ${text('plate')} != ''` });
    await spread(always(plate), 48, 20);
    await spread(turns(plate, { bay: 1 }), 21, 20, 600);
    expect(await verdict()).toBe('? why the view leaves out 300 messages');
  });
  const qty = (...values) => turns(...values.map((one) => ({ qty: one })));
  cases({}, { tail: `WHERE ${int('qty')} > 0` }, [
    [
      'real zeros have come before',
      [qty(1), qty(0)],
      from(150, qty(1), qty(0)),
      '? why the view leaves out 150 messages',
    ],
  ]);

  test('a sample has nothing older, and a baseline ends the doubt', async () => {
    await lab.flow({ n: 'Int64' }, { tail: `WHERE ${text('kind')} = 'in'` });
    const sample = lab.write('s.ndjson', [
      { n: 1, kind: 'in' },
      { n: 2, way: 'in' },
    ]);
    expect(await verdict({ sample })).toBe('? why the view leaves out 1 message');
    await produce([], from(150, kind('in'), kind('in', 'ping')));
    expect(await verdict()).toBe('? why the view leaves out 75 messages');
    await accept(lab.inFolder());
    expect(await verdict()).toBe('');
  });
});

describe('a table that merges rows', () => {
  const meters = (sites, meter) => (n) => ({ site: `s${n % sites}`, meter: meter(n) });
  const MERGED = (rows) => `? whether ${rows} rows that merge where meter is blank are updates`;
  const sized = (n) => ({ site: `p${n % 7}`, meter: n % 2 ? 'S' : 'M' });
  cases({ site: 'String', meter: 'String' }, { engine: 'ReplacingMergeTree ORDER BY (site, meter)' }, [
    ['a key part is null in the whole window', [], meters(7, () => null), 'rows-dropped meter'],
    ['it was filled before', [meters(100, (n) => `m${n}`)], meters(100, () => ''), 'rows-dropped meter'],
    ['it was never filled', [meters(7, () => '')], meters(7, () => ''), MERGED(293)],
    ['it is filled for other things', [sized], meters(7, () => ''), MERGED(293)],
    ['a few messages a key, with nothing older', [], meters(100, () => ''), MERGED(200)],
    ['no rows meet', [], meters(300, () => ''), ''],
  ]);

  const reading = (lacking) => (n) => (lacking(n) ? { site: `s${n % 10}`, kwh: null } : { site: `s${n % 10}`, kwh: 1 });
  cases({ n: ['String', text('n')], site: 'String', kwh: 'Int64' }, { engine: 'SummingMergeTree ORDER BY site' }, [
    ['a site has nothing to add up', [], reading((n) => n % 10 === 0), 'rows-dropped kwh'],
    ['every site has something', [], reading((n) => n % 7 === 0), ''],
    ['that site has a sum from before', [reading((n) => n % 10 === 1)], reading((n) => n % 10 === 0), ''],
    ['a sum is really zero', [], (n) => ({ site: `s${n % 10}`, kwh: n % 10 }), ''],
  ]);
});

test('a Null table has a column that no view takes', async () => {
  await lab.flow({ n: 'Int64', km: 'Int64', fare: 'Int64' }, { engine: 'Null' });
  await lab.sql(
    'CREATE MATERIALIZED VIEW lake.trips ENGINE = MergeTree ORDER BY n AS SELECT n, km * 2 AS both FROM lake.events',
  );
  await produce([], always({ km: 1, fare: 2 }));
  expect(await verdict()).toBe('? why no view takes fare from the Null table');
});

test('a doubt is on the line of a flow that is OK, in every format', async () => {
  await lab.flow({ n: 'Int64', tip: 'Int64' });
  await produce([], always({ tip: null }));
  const formats = ['json', 'markdown', 'junit', 'github', 'html'];
  const { stdout } = await lab.succeed(['check', ...formats.flatMap((one) => ['--report', `${one}=report.${one}`])]);
  expect(stdout).toMatch(/^OK .*300 messages, not verified: why tip is missing in 300 messages$/m);
  for (const format of formats)
    expect(readFileSync(join(lab.folder, `report.${format}`), 'utf8')).toContain('why tip is missing in 300 messages');
});

test('a clean flow with older messages, a filter, a key and an optional field takes at most ten queries', async () => {
  await lab.flow(
    { n: 'Int64', tip: 'Int64', at: 'DateTime', paid: ['Bool', `${text('state')} = 'paid'`] },
    { tail: `WHERE ${text('kind')} = 'in'`, engine: 'ReplacingMergeTree ORDER BY n TTL at + INTERVAL 30 YEAR' },
  );
  const make = (n) => ({
    kind: n % 3 ? 'in' : 'ping',
    tip: n % 2 ? 1 : undefined,
    at: 1.75e9,
    state: n % 5 ? 'paid' : 'open',
  });
  await spread(make, 60, 20, 900);
  await spread(make, 21, 20, 9000);
  lab.engine.statements.length = 0;
  expect(await verdict()).toBe('');
  // Row policies are asked about once a run, as the catalog is.
  const own = lab.engine.statements.filter((sql) => sql.includes('raw.events') && !sql.startsWith('EXPLAIN'));
  expect(own.length).toBeLessThanOrEqual(10);
});

describe('a finding says what happens', () => {
  const said = async () => {
    const [{ reason, findings }] = (await check(lab.inFolder())).flows;
    return (
      reason ??
      findings
        .filter(({ severity }) => severity !== 'info')
        .map(({ message, detail }) => `${message}: ${detail}`)
        .join('; ')
    );
  };
  const list = "JSONExtractArrayRaw(message, 'v')";
  test.each([
    ['UInt8', `${int('a')} * ${int('b')}`, { a: 20, b: 20 }, 'v is stored wrong'],
    ['Int64', `toUInt8(${int('a')} * ${int('b')})`, { a: 20, b: 20 }, 'v is stored wrong'],
    ['UUID', undefined, { v: 'none' }, 'v is stored as the zero UUID'],
    ['Array(Int64)', `arrayMap(x -> toInt64OrZero(x), ${list})`, { v: [1, '2'] }, 'a value in quotes'],
    ['Array(Int64)', `arrayMap(x -> JSONExtractInt(x), ${list})`, { v: [1, '2'] }, /^$/],
    ['Array(String)', list, { v: [1, '2'] }, /^$/],
  ])('%s from %s', async (type, expression, message, expected) => {
    await lab.flow({ v: [type, expression] });
    await lab.load([message]);
    expect(await said()).toMatch(expected);
  });

  test('JSON from a joined table', async () => {
    await lab.sql('CREATE TABLE lake.docs (code String, doc String) ENGINE = MergeTree ORDER BY code');
    await lab.flow(
      { size: ['Int64', "JSONExtractInt(docs.doc, 'size')"] },
      { tail: 'JOIN lake.docs AS docs ON docs.code = message' },
    );
    await lab.load(['a1']);
    expect(await said()).toMatch(/parses size out of a table that it joins/);
  });
});
