// Tries the migration of a new flow on a sandbox that holds its messages.
import { readTables } from '../catalog/tables.js';
import type { Sandbox } from '../clickhouse/sandbox/sandbox.js';
import type { MessageSource } from '../messages/message-source.js';
import type { Flow } from '../model/flow.js';
import type { FlowLayout } from '../model/scaffold.js';
import { type Direction, type Migration, stepsOf } from '../model/step.js';
import { isView, sameTable } from '../model/table.js';
import { quoteTable } from '../sql/quote.js';

const MOST_EXAMPLES = 1000;

async function run(sandbox: Sandbox, { guard, steps }: Migration, direction: Direction): Promise<void> {
  for (const { sql } of guard) await sandbox.connection.execute(sql);
  for (const { sql } of stepsOf(steps, direction)) await sandbox.run(sql);
}

/**
 * Runs up, lets some messages flow in and runs down. It gives the flow as it stood meanwhile. A Kafka table that
 * parses gets no messages, and is the flow's source.
 */
export async function rehearseNewFlow(
  sandbox: Sandbox,
  layout: FlowLayout,
  migration: Migration,
  messages: MessageSource | null,
): Promise<Flow> {
  await run(sandbox, migration, 'up');
  if (messages)
    await sandbox.insert(
      `INSERT INTO ${quoteTable(layout.kafka)} SELECT message FROM ${messages.table} LIMIT ${MOST_EXAMPLES}`,
    );
  const tables = await readTables(sandbox.connection);
  await run(sandbox, migration, 'down');
  const [source, target] = [messages ? layout.raw : layout.kafka, layout.target].map((name) =>
    tables.find((table) => sameTable(table, name)),
  );
  const view = tables.filter(isView).find((one) => sameTable(one.target, layout.target));
  if (!source || !target || !view) throw new Error('the migration left no flow on the embedded engine');
  const intake = { kind: messages ? 'stored' : 'parsed', consumers: [], strandedViews: [] } as const;
  const alone = { siblings: [], dependents: [], otherWriters: [], cluster: null };
  return { intake, source, mapping: view, target, storage: target, ...alone };
}
