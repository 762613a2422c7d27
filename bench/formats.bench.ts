// `drift check` on a topic of Avro against the same records as JSON, in one run. ROWS sets the size.
import avsc from 'avsc';
import { expect, test } from 'vitest';
import { times, useLab } from '../test/support/lab.js';
import { choice, framed, logical, record, typedFlow, useRegistry } from '../test/support/registry.js';
import { seconds } from './seconds.js';

const ROWS = Number(process.env.ROWS ?? 100_000);
const [ROUNDS, BUDGET] = [3, 2];
const SENT_AT_ONCE = 5000;

const COLUMNS =
  "trip String, rider Int64, meters Int32, fare Float64, state LowCardinality(String), coupon Nullable(String), at DateTime64(3, 'UTC')";
const SCHEMA = record('Trip', {
  trip: 'string',
  rider: 'long',
  meters: 'int',
  fare: 'double',
  state: choice('asked', 'riding', 'done'),
  coupon: ['null', 'string'],
  at: logical('long', 'timestamp-millis'),
});
const tripOf = (n) => ({
  trip: `t-${(n * 2_654_435_761).toString(36)}`,
  rider: n % 90_001,
  meters: n % 40_000,
  fare: (n % 900) + 0.25,
  state: ['asked', 'riding', 'done'][n % 3],
  coupon: n % 5 ? null : 'SPRING',
  at: 1_750_000_000_000 + n * 37,
});

const lab = useLab({ consumes: false });
const registry = useRegistry();

test(`checking ${ROWS} messages of 7 fields`, async () => {
  const [id, type] = [registry.register('trips', SCHEMA), avsc.Type.forSchema(SCHEMA)];
  const formats = {
    avro: ['AvroConfluent', (trip) => framed(id, type.toBuffer(trip))],
    json: ['JSONEachRow', (trip) => ({ ...trip, at: new Date(trip.at).toISOString().slice(0, -1) })],
  };
  for (const [name, [format, encode]] of Object.entries(formats)) {
    const topic = `${lab.topic}-${name}`;
    await typedFlow(lab, COLUMNS, `kafka_format = '${format}'`, { name, topic });
    for (let from = 0; from < ROWS; from += SENT_AT_ONCE)
      await lab.produce(
        times(Math.min(SENT_AT_ONCE, ROWS - from), (n) => encode(tripOf(from + n))),
        { topic },
      );
  }
  const best = { avro: Infinity, json: Infinity };
  for (let round = 0; round < ROUNDS; round++) {
    for (const name of Object.keys(best)) {
      const args = ['--topic', `lake.${name}`, '--brokers', lab.broker, '--schema-registry', registry.url];
      const took = await seconds(async () => {
        const { flows, summary } = await lab.check([...args, '--max-messages', 'all']);
        expect([flows[0].inspected, summary.filter((line) => line !== 'broken-flow')]).toEqual([ROWS, []]);
      });
      best[name] = Math.min(best[name], took);
    }
  }
  const ratio = best.avro / best.json;
  console.log(`Avro ${best.avro.toFixed(2)} s against JSON ${best.json.toFixed(2)} s, ${ratio.toFixed(2)}×`);
  expect(ratio).toBeLessThan(BUDGET);
});
