// Makes up a flow, the events that its producer has to tell, and one change in that producer.
import fc from 'fast-check';
import { times } from '../../support/lab.js';
import { FIELDS } from './fields.js';

export const EVENTS = 600;
const NOW = Math.floor(Date.now() / 1000);

const camelCase = (key) => key.replace(/_(\w)/g, (_, letter) => letter.toUpperCase());
const renamed = (message, key) => ({ ...message, [key]: undefined, [camelCase(key)]: message[key] });

/** `wants` says which events the view's author means to keep. */
const FILTERS = {
  none: { where: () => '', wants: () => true },
  kind: { where: (json) => `WHERE JSONExtractString(${json}, 'event_type') = 'sale'`, wants: (e) => e.kind === 'sale' },
  owner: { where: (json) => `WHERE JSONExtractString(${json}, 'owner_id') != ''`, wants: () => true },
  weight: { where: (json) => `WHERE JSONExtractFloat(${json}, 'weight_kg') > 0`, wants: () => true },
};

const ENGINES = {
  plain: 'MergeTree ORDER BY seq',
  replacing: 'ReplacingMergeTree(seq) ORDER BY order_id',
  expiring: 'MergeTree ORDER BY seq TTL made_at + INTERVAL 1 YEAR',
};

/** Changes to the whole message. `event` alters what happens, and `message` how it is told. */
const CHANGES = {
  nothing: {},
  'the mix of kinds shifts': { event: (event, n) => ({ ...event, kind: n % 8 === 0 ? 'sale' : 'ping' }) },
  'a new kind comes': { event: (event, n) => (n % 4 === 1 ? { ...event, kind: 'audit' } : event) },
  'orders are updated': { event: (event, n) => ({ ...event, order: `o${n % 50}` }) },
  'old events come late': { event: (event, n) => (n % 9 === 0 ? { ...event, madeAt: NOW - 4e7 } : event) },
  'a field is added': { event: (event) => ({ ...event, extra: 'x' }) },
  'the keys come in another order': { message: (one) => Object.fromEntries(Object.entries(one).reverse()) },
  'the kind is in upper case': { message: (one) => ({ ...one, event_type: one.event_type.toUpperCase() }) },
  'the weight gets a comma': { message: (one) => ({ ...one, weight_kg: String(one.weight_kg).replace('.', ',') }) },
  'messages are encoded twice': { message: (one) => JSON.stringify(one) },
  ...Object.fromEntries(
    ['event_type', 'owner_id', 'order_id', 'made_at'].flatMap((key) => [
      [`${key} is renamed`, { message: (one) => renamed(one, key) }],
      [`${key} is null`, { message: (one) => ({ ...one, [key]: null }) }],
    ]),
  ),
};

/** The first event of the window, given the first that has the change. */
export const WINDOWS = {
  'has every event': () => 0,
  'starts just before the change': (from) => from - 20,
  'starts after the change': (from) => from + 20,
};

function fieldChanges(key) {
  const own = Object.entries(FIELDS[key].changes).map(([name, field]) => [name, { key, field }]);
  const any = [
    ['is renamed', { message: (one) => renamed(one, key) }],
    ['is left out', { message: (one) => ({ ...one, [key]: undefined }) }],
  ];
  // An optional field that goes missing in part cannot be told from one that gets rarer.
  const isOptional = times(10, FIELDS[key].truth).includes(undefined);
  return [...own, ...(isOptional ? [] : any)].map(([name, change]) => [`${key} ${name}`, change]);
}

export const flows = fc
  .record({
    shape: fc.constantFrom('raw', 'raw', 'chain', 'list'),
    filter: fc.constantFrom(...Object.keys(FILTERS)),
    engine: fc.constantFrom(...Object.keys(ENGINES)),
    keys: fc.shuffledSubarray(Object.keys(FIELDS), { minLength: 1, maxLength: 4 }),
    reading: fc.nat(59),
    isAboutField: fc.boolean(),
    pick: fc.nat(9999),
    from: fc.integer({ min: EVENTS * 0.4, max: EVENTS * 0.8 }),
    share: fc.constantFrom(1, 1, 0.5),
    window: fc.constantFrom(...Object.keys(WINDOWS)),
  })
  .map(({ isAboutField, pick, ...flow }) => {
    const choices = isAboutField ? flow.keys.flatMap(fieldChanges) : Object.entries(CHANGES);
    const [changeName, change] = choices[pick % choices.length];
    return { ...flow, changeName, change };
  });

const readingOf = (flow, key) => FIELDS[key].readings[flow.reading % FIELDS[key].readings.length];

export const describeFlow = (flow) =>
  `${flow.shape}, ${flow.engine}, filter ${flow.filter}, ${flow.keys.map((key) => readingOf(flow, key)[1]('m', key)).join(', ')}: ${flow.changeName} in ${flow.share * 100}% from ${flow.from}, the window ${flow.window}`;

/** The columns of lake.events, each with its type and its expression. */
export function columnsOf(flow, json = 'message') {
  return {
    seq: ['Int64', `JSONExtractInt(${json}, 'seq')`],
    order_id: ['String', `JSONExtractString(${json}, 'order_id')`],
    owner_id: ['String', `JSONExtractString(${json}, 'owner_id')`],
    event_type: ['String', `lower(JSONExtractString(${json}, 'event_type'))`],
    weight_kg: ['Float64', `JSONExtractFloat(${json}, 'weight_kg')`],
    made_at: ['DateTime', `toDateTime(JSONExtractInt(${json}, 'made_at'))`],
    ...Object.fromEntries(flow.keys.map((key) => [key, [readingOf(flow, key)[0], readingOf(flow, key)[1](json, key)]])),
  };
}

/** The event lies in the message itself, in a column of another flow's target, or in a list. */
export async function createFlow(lab, flow) {
  const engine = ENGINES[flow.engine];
  const { where } = FILTERS[flow.filter];
  if (flow.shape === 'raw') return lab.flow(columnsOf(flow), { tail: where('message'), engine });
  if (flow.shape === 'list') {
    const tail = `ARRAY JOIN JSONExtractArrayRaw(message, 'batch') AS item ${where('item')}`;
    return lab.flow(columnsOf(flow, 'item'), { tail, engine });
  }
  await lab.flow({ body: ['String', "JSONExtractRaw(message, 'body')"] }, { name: 'envelopes' });
  const columns = Object.entries(columnsOf(flow, 'body'));
  await lab.sql(
    `CREATE TABLE lake.events (${columns.map(([name, [type]]) => `${name} ${type}`)}, loaded_at DateTime) ENGINE = ${engine}`,
    `CREATE MATERIALIZED VIEW lake.events_mv TO lake.events
      AS SELECT ${columns.map(([name, [, sql]]) => `${sql} AS ${name}`)}, loaded_at FROM lake.envelopes ${where('body')}`,
  );
}

/** Each event with the message that tells it, and the row that is owed for it, if any. */
export function eventsOf(flow) {
  return times(EVENTS, (n) => {
    const isChanged = n >= flow.from && (flow.share === 1 || n % 7 < 3 || n % 14 === 3);
    const change = isChanged ? flow.change : {};
    const usual = { order: `o${n}`, kind: n % 4 === 3 ? 'ping' : 'sale', madeAt: NOW - 50_000 + n };
    const event = change.event?.(usual, n) ?? usual;
    const fields = flow.keys.map((key) => {
      const {
        truth,
        send = (value) => value,
        stored = String,
      } = { ...FIELDS[key], ...(change.key === key && change.field) };
      return { key, sent: send(truth(n)), stored: String(stored(truth(n))) };
    });
    const common = {
      seq: n + 1,
      order_id: event.order,
      owner_id: `u${n % 30}`,
      event_type: event.kind,
      weight_kg: (n % 20) + 0.5,
    };
    const plain = {
      ...common,
      made_at: event.madeAt,
      ...Object.fromEntries(fields.map(({ key, sent }) => [key, sent])),
      extra: event.extra,
    };
    const told = change.message?.(plain) ?? plain;
    const row = {
      ...Object.fromEntries(Object.entries(common).map(([key, value]) => [key, String(value)])),
      made_at: new Date(event.madeAt * 1000).toISOString().replace('T', ' ').slice(0, 19),
      ...Object.fromEntries(fields.map(({ key, stored }) => [key, stored])),
      ...(event.extra && { extra: event.extra }),
    };
    const hasExpired = flow.engine === 'expiring' && event.madeAt < NOW - 366 * 86_400;
    return {
      message: JSON.stringify({ raw: told, chain: { body: told }, list: { batch: [told] } }[flow.shape]),
      row: FILTERS[flow.filter].wants(event) && !hasExpired ? row : null,
    };
  });
}
