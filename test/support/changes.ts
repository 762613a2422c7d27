// Changes made by hand, to test ordering, guards and rehearsal apart from how `plan` chooses a change.
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { draftMigration } from '../../src/jobs/planning/draft.js';
import { vetoFor } from '../../src/jobs/planning/veto.js';
import { withSite } from '../../src/jobs/site.js';
import { statementsOf } from '../../src/migrations/read.js';
import { layOutMigrations, writeFiles } from '../../src/migrations/write.js';
import { Rehearsal } from '../../src/rehearse/rehearsal.js';
import { quoteName, quoteString } from '../../src/sql/quote.js';
import { PASSWORDS } from './engine.js';

export const added = (name, type, after = 'id') => {
  return { kind: 'add', name, type, after, codec: '', comment: '', evidence: `${name} is new` };
};

export const modified = (name, from, type) => ({ kind: 'modify', name, from, type, evidence: `${name} overflows` });

/** Adds these columns, each fed by the key of its name. */
export const adding =
  (...columns) =>
  ({ view }) => {
    const items = columns.map(
      ({ name, type }) => `JSONExtract(message, ${quoteString(name)}, ${quoteString(type)}) AS ${quoteName(name)}, `,
    );
    return { columns, select: view.select.replace('SELECT ', () => `SELECT ${items.join('')}`) };
  };

export const ADD_TIER = adding(added('tier', 'Nullable(String)'));

function withFlow(lab, { topic = 'events', cluster }, work) {
  const options = { url: lab.engine.url, user: 'reader', password: PASSWORDS.reader, cluster };
  return withSite(options, async (site) => {
    const flow = site.catalog.flows.find(({ target, view }) => [target.name, view.name].includes(topic));
    const rehearsal = new Rehearsal(site.catalog, flow);
    return work(site, flow, rehearsal).finally(() => rehearsal.close());
  });
}

/** Drafts the change that `make` gives for the flow, and writes it into a new folder. */
export function draft(lab, make = ADD_TIER, { strategy, runner, examples = ['{"message":"{}"}'], ...options } = {}) {
  return withFlow(lab, options, async (site, flow, rehearsal) => {
    const change = { flow, select: flow.view.select, evidence: [], columns: [], sourceColumns: [], ...make(flow) };
    const { migration, outcome } = await draftMigration(site, rehearsal, change, { examples, strategy });
    const out = mkdtempSync(join(lab.folder, 'migrations-'));
    const [files] = await layOutMigrations(out, [migration], runner);
    await writeFiles(files);
    const statements = (direction) => files.flatMap((file) => statementsOf(file, direction).map(({ sql }) => sql));
    const text = files.map((file) => file.text).join('');
    return { ...migration, outcome, out, files, text, up: statements('up'), down: statements('down') };
  });
}

export const veto = (lab, ...changes) =>
  withFlow(lab, {}, (site, flow, rehearsal) => Promise.all(changes.map(vetoFor(site, flow, rehearsal))));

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
