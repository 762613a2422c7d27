// Tries the migration of a new flow on a twin that holds its messages.
import { isView, readTables } from '../catalog/tables.js';
import type { Messages } from '../measure/messages.js';
import { type Flow, sameTable } from '../model/flow.js';
import type { FlowLayout } from '../model/scaffold.js';
import { type Direction, type Migration, stepsOf } from '../model/step.js';
import { quoteTable } from '../sql/quote.js';
import type { Twin } from './twin.js';

const MOST_EXAMPLES = 1000;

async function run(twin: Twin, { guard, steps }: Migration, direction: Direction): Promise<void> {
  for (const { sql } of guard) await twin.connection.execute(sql);
  for (const { sql } of stepsOf(steps, direction)) await twin.run(sql);
}

/** Runs up, lets some messages flow in and runs down. It gives the flow as it stood meanwhile. */
export async function rehearseNewFlow(
  twin: Twin,
  layout: FlowLayout,
  migration: Migration,
  messages: Messages,
): Promise<Flow> {
  await run(twin, migration, 'up');
  await twin.insert(
    `INSERT INTO ${quoteTable(layout.kafka)} SELECT message FROM ${messages.table} LIMIT ${MOST_EXAMPLES}`,
  );
  const tables = await readTables(twin.connection);
  await run(twin, migration, 'down');
  const [source, target] = [layout.raw, layout.target].map((name) => tables.find((table) => sameTable(table, name)));
  const view = tables.filter(isView).find((one) => sameTable(one.target, layout.target));
  if (!source || !target || !view) throw new Error('the migration left no flow on the embedded engine');
  const alone = { consumers: [], strandedViews: [], siblings: [], dependents: [], otherWriters: [], cluster: null };
  return { view, source, target, storage: target, ...alone };
}
