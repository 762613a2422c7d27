// Whether anything was lost is read from the stored rows alone, and `check` has to agree in both directions.
// `DRIFT_TEST_FLOWS=2000 DRIFT_TEST_SEED=7 npm test -- test/check/generated` tries many more.
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { check } from '../../../src/index.js';
import { summarize, useLab } from '../../support/lab.js';
import { SEED } from '../../support/oracle.js';
import { columnsOf, createFlow, describeFlow, EVENTS, eventsOf, flows, WINDOWS } from './flows.js';

const lab = useLab({ consumes: false });

const COUNT = Number(process.env.DRIFT_TEST_FLOWS ?? 30);

/** What the table holds once it has merged, with every value as text. An enum can hold a number that has no name. */
async function storedRows(flow) {
  await lab.sql('OPTIMIZE TABLE lake.events FINAL');
  const items = Object.entries(columnsOf(flow)).map(([name, [type]]) => {
    const text = type.startsWith('Enum') ? `['free', 'team'][toInt8(${name})]` : `ifNull(toString(${name}), 'NULL')`;
    return `'${name}', ${text}`;
  });
  const lines = await lab.sql(`SELECT toJSONString(map(${items})) FROM lake.events ORDER BY seq`);
  return lines ? lines.split('\n').map((line) => JSON.parse(line)) : [];
}

/** A ReplacingMergeTree owes only the last row of each order. */
function owedRows(flow, events) {
  const rows = events.flatMap(({ row }) => row ?? []);
  if (flow.engine !== 'replacing') return rows;
  return rows.filter((row) => row === rows.findLast(({ order_id }) => order_id === row.order_id));
}

const sampled = fc.sample(flows, { seed: SEED, numRuns: COUNT, unbiased: true });

test.each(sampled.map((flow) => [describeFlow(flow), flow]))('%s', async (_, flow) => {
  await createFlow(lab, flow);
  const events = eventsOf(flow);
  // An event comes every two minutes, and the window is a day long.
  const stepsIn = `toInt64(n % ${EVENTS}) - ${WINDOWS[flow.window](flow.from)}`;
  await lab.load(
    events.map(({ message }) => message),
    { name: flow.shape === 'chain' ? 'envelopes' : 'events', loadedAt: `now() - 86340 + (${stepsIn}) * 120` },
  );
  const isLost = !isDeepStrictEqual(await storedRows(flow), owedRows(flow, events));

  const report = await check(lab.asReader());
  const said = report.flows.flatMap(({ reason, findings }) => [...summarize(findings), ...(reason ? [reason] : [])]);
  expect(report.flows.map(({ status }) => status)).not.toContain('unchecked');
  expect(said.length > 0, isLost ? 'a miss' : `a false alarm: ${said}`).toBe(isLost);
});
