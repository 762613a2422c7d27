// Changes made by hand, to test ordering, guards and rehearsal apart from how `plan` chooses a change.
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { withDeployment } from '../../src/catalog/deployment.js';
import { statementsOf } from '../../src/catalog/folder/migration-files.js';
import { changeBetween } from '../../src/model/change.js';
import { draftMigration } from '../../src/plan/draft.js';
import { Rehearsal } from '../../src/plan/rehearsal/rehearsal.js';
import { layOutMigrations, writeFiles } from '../../src/plan/runners/write.js';
import { planMigration } from '../../src/plan/steps/migration.js';
import { vetoFor } from '../../src/plan/veto.js';
import { quoteName, quoteString } from '../../src/sql/quote.js';

export const added = (name, type, after = 'id') => {
  return { kind: 'add', name, type, after, codec: '', comment: '', evidence: `${name} is new` };
};

export const modified = (name, from, type) => ({ kind: 'modify', name, from, type, evidence: `${name} overflows` });

/** Adds these columns, each fed by the key of its name. */
export const adding =
  (...columns) =>
  ({ mapping }) => {
    const items = columns.map(
      ({ name, type }) => `JSONExtract(message, ${quoteString(name)}, ${quoteString(type)}) AS ${quoteName(name)}, `,
    );
    return { columns, select: mapping.select.replace('SELECT ', () => `SELECT ${items.join('')}`) };
  };

export const ADD_TIER = adding(added('tier', 'Nullable(String)'));

function altered(table, changes) {
  const columns = [...table.columns];
  for (const { kind, after, from: _, evidence: __, ...column } of changes) {
    const at = columns.findIndex(({ name }) => name === (kind === 'add' ? after : column.name));
    if (kind === 'add') columns.splice(at + 1, 0, { defaultKind: '', defaultExpression: '', ...column });
    else columns[at] = { ...columns[at], ...column };
  }
  return { ...table, columns };
}

function changeOf(flow, { select = flow.mapping.select, columns = [], sourceColumns = [] }) {
  const [target, source] = [altered(flow.target, columns), altered(flow.source, sourceColumns)];
  const evidenceFor = (name) => [...columns, ...sourceColumns].find((column) => column.name === name)?.evidence;
  return changeBetween(flow, { ...flow, mapping: { ...flow.mapping, select }, target, source }, [], evidenceFor);
}

function withFlow(lab, { topic = 'events', cluster, catalog }, work) {
  const options = lab.asReader({ cluster });
  return withDeployment(options, async (found) => {
    const deployment = { ...found, catalog: { ...found.catalog, ...catalog } };
    const flow = deployment.catalog.flows.find(({ target, mapping }) => [target.name, mapping.name].includes(topic));
    const rehearsal = new Rehearsal(deployment.catalog, flow);
    return work(deployment, flow, rehearsal).finally(() => rehearsal.close());
  });
}

/** Drafts the change that `make` gives for the flow, and writes it into a new folder. */
export function draft(lab, make = ADD_TIER, { strategy, runner, examples = ['{"message":"{}"}'], ...options } = {}) {
  return withFlow(lab, options, async (deployment, flow, rehearsal) => {
    const change = changeOf(flow, make(flow));
    const { migration, outcome } = examples
      ? await draftMigration(deployment, rehearsal, change, { examples, strategy })
      : { migration: planMigration(change, change, deployment.catalog, strategy) };
    const out = mkdtempSync(join(lab.folder, 'migrations-'));
    const [files] = await layOutMigrations(out, [migration], runner);
    await writeFiles(files);
    const statements = (direction) => files.flatMap((file) => statementsOf(file, direction).map(({ sql }) => sql));
    const text = files.map((file) => file.text).join('');
    return { ...migration, outcome, out, files, text, up: statements('up'), down: statements('down') };
  });
}

/** The same without the rehearsal, which starts an engine. */
export const unrehearsed = (lab, make, options) => draft(lab, make, { ...options, examples: null });

export const veto = (lab, ...changes) =>
  withFlow(lab, {}, (deployment, flow, rehearsal) => Promise.all(changes.map(vetoFor(deployment, flow, rehearsal))));

/** `VERB db.name` for each statement but the guards. */
export const outline = (statements) =>
  statements.flatMap(
    (sql) => /^(DROP|CREATE|ALTER|DETACH|ATTACH)\b[^.]*?(\w+\.\w+)/.exec(sql)?.slice(1).join(' ') ?? [],
  );

/** A file cut as golang-migrate cuts it: at every `;`, in literals and comments too. */
export const piecesOf = (path) =>
  readFileSync(path, 'utf8')
    .split(';')
    .filter((piece) => piece.trim());
