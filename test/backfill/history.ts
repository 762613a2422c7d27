// A flow with history to backfill, and the migration that gives it a column to fill.
import { expect } from 'vitest';
import { backfill } from '../../src/backfill/backfill.js';
import { PASSWORDS } from '../support/engine.js';
import { times } from '../support/lab.js';

export const [MAY, JUNE] = ["toDateTime('2024-05-20 08:00:00')", "toDateTime('2024-06-20 08:00:00')"];
export const event = (id) => ({ id, plan: `p${id}` });
export const events = (count, first = 0) => times(count, (index) => event(first + index));

export const ID = "JSONExtractInt(message, 'id') AS id";
export const PLAN = "JSONExtract(message, 'plan', 'Nullable(String)') AS plan";
export const SELECT = `SELECT ${ID}, ${PLAN}, sent_at, loaded_at FROM raw.events`;

export const addPlan = (lab, select = SELECT) =>
  lab.sql(
    'ALTER TABLE lake.events ADD COLUMN IF NOT EXISTS plan Nullable(String)',
    `ALTER TABLE raw.events_mv MODIFY QUERY ${select}`,
  );

/** May has 25 events, five of them loaded in June; June has 20. */
export async function loadHistory(lab) {
  await lab.load(events(20), { loadedAt: `${MAY} + n % 1000`, sentAt: `${MAY} + n % 1000` });
  await lab.load(events(5, 20), { loadedAt: JUNE, sentAt: MAY });
  await lab.load(events(20, 100), { loadedAt: JUNE });
}

export async function history(lab, options = {}, columns = {}) {
  await lab.flow({ id: 'Int64', ...columns }, options);
  await loadHistory(lab);
  await addPlan(lab);
}

/** Each partition as `id rows filled`. */
export async function state(lab, from = 'lake.events') {
  const lines = await lab.sql(`SELECT _partition_id, count(), countIf(plan = concat('p', toString(id)))
    FROM ${from} GROUP BY 1 ORDER BY 1`);
  return lines.replaceAll('\t', ' ').replaceAll('\n', ', ');
}

export const [UNFILLED, FILLED] = ['202405 25 0, 202406 20 0', '202405 25 25, 202406 20 20'];

/** Runs statements on the source that the target does not see. */
export const behindTheView = (lab, ...statements) =>
  lab.sql('DETACH TABLE raw.events_mv SYNC', ...statements, 'ATTACH TABLE raw.events_mv');

export const mutateIn = (lab, table, command) => lab.sql(`ALTER TABLE ${table} ${command} SETTINGS mutations_sync = 2`);

/** Backfills every partition, and holds the read-only preview to the same answer. `may` is the first partition. */
export async function previewAndRun(lab, options = {}) {
  const shared = { url: lab.engine.url, all: true, writersStopped: true, ...options };
  const before = await lab.definitions();
  const preview = await backfill({ ...shared, user: 'reader', password: PASSWORDS.reader });
  const report = await backfill({ ...shared, execute: true });
  expect(report.failure).toBeNull();
  expect(await lab.definitions()).toBe(before);
  const asDone = (one) => ({ ...one, status: one.status.replace('ready', 'rebuilt') });
  const gist = ({ flows }) =>
    flows
      .flatMap(({ partitions }) => partitions)
      .map((one) => ({ ...asDone(one), dependents: one.dependents.map(asDone), pauseSeconds: null }));
  expect(gist(preview)).toEqual(gist(report));
  const [flow] = report.flows;
  return { ...flow, may: flow.partitions[0], statuses: flow.partitions.map(({ status }) => status).join(' ') };
}
