// What `apply` does before a file's first statement: it checks the grants, takes the lock, and notes how things stand.
import { basename } from 'node:path';
import { readCatalog } from '../catalog/catalog.js';
import type { MigrationFile } from '../catalog/folder/migration-files.js';
import { readTables } from '../catalog/tables.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import { DriftError } from '../model/error.js';
import type { Catalog, Flow } from '../model/flow.js';
import type { Progress } from '../model/progress.js';
import { isView, sameTable, type Table, type TableName } from '../model/table.js';
import { isStopGuarded, safeToStop } from './consumer.js';
import { conversionsDone } from './conversions.js';
import { wasInsertedInto } from './direct-inserts.js';
import { convertsColumn, grantsFor, isStaging } from './effects.js';
import { digest } from './fingerprint.js';
import { withAdvice } from './guard-error.js';
import { type Claim, type Lock, takeLock } from './lock.js';
import { countHosts } from './pause.js';
import { findUnmet, type Precondition } from './precondition.js';
import { lockGrants, missingGrants, requireGrants, requireOneServer } from './preflight.js';
import type { KnownAbsence, Situation } from './restart.js';
import type { MigrationScript } from './script.js';

const find = (tables: readonly Table[], name: TableName | undefined): Table | undefined =>
  tables.find((table) => name && sameTable(table, name));

/** The flows whose own tables the file changes. Those that only share a consumer with them are locked through it. */
function flowsOf({ ddl }: MigrationScript, { flows }: Catalog): Flow[] {
  const isChanged = (table: TableName): boolean => ddl.some(({ effect }) => sameTable(effect.table, table));
  const own = flows.filter(({ mapping, storage, target }) => [mapping, storage, target].some(isChanged));
  return own.length > 0 ? own : flows.filter(({ intake }) => intake.consumers.some(({ table }) => isChanged(table)));
}

/** A migration's up and down have one header line, or else one name. */
const idOf = ({ path, text }: MigrationFile): string =>
  digest(/^-- drift:v1 .*\w/m.exec(text)?.[0] ?? basename(path).replace(/(\.(up|down))?\.sql$/, ''));

/** `null` where the file changes no flow. It also goes by the statements, since a flow that is half dropped is not found. */
function claimOf(file: MigrationFile, script: MigrationScript, catalog: Catalog): Claim | null {
  const flows = flowsOf(script, catalog);
  const effects = script.ddl.map(({ effect }) => effect).filter((effect) => !isStaging(effect));
  const altered = script.columnAlters.map(({ effect }) => effect.table);
  const written = script.absences.map(({ comeback }) => comeback.effect.to);
  const target = [...altered, ...flows.map(({ storage }) => storage), ...written]
    .map((name) => find(catalog.tables, name))
    .find((table) => table && !isView(table));
  if (!target || (flows.length === 0 && script.absences.length === 0)) return null;
  return {
    target,
    tables: [
      ...effects.flatMap(({ table, to, source }) => [table, to ?? [], source ?? []].flat()),
      ...flows.flatMap(({ source, storage }) => [source, storage]),
    ],
    consumers: flows.flatMap(({ intake }) => intake.consumers),
    cluster: effects.find(({ cluster }) => cluster !== null)?.cluster ?? flows[0]?.cluster ?? null,
    migration: { id: idOf(file), file: basename(file.path) },
  };
}

/** The guards of the first release do not ask whether the consumer is safe to stop. */
function unaskedPreconditions(
  { lines, opening, absences }: MigrationScript,
  { consumers, cluster }: Claim,
): Precondition[] {
  if (opening.length === 0 || isStopGuarded(lines.flatMap(({ guard }) => guard ?? []))) return [];
  return consumers.flatMap((consumer) => {
    const isAway = (table: TableName) => absences.find(({ removal }) => sameTable(removal.effect.table, table));
    const stop = isAway(consumer.table) ?? (consumer.view ? undefined : absences[0]);
    return stop
      ? safeToStop(consumer, isAway(consumer.table)?.removal.effect.verb === 'DROP' ? 'drop' : 'detach', cluster, {})
      : [];
  });
}

async function survey(connection: Connection, script: MigrationScript, cluster: string | null): Promise<Situation> {
  const tables = await readTables(connection);
  const absences: KnownAbsence[] = [];
  for (const absence of script.absences) {
    const { table, source: read } = absence.comeback.effect;
    const source = find(tables, read);
    const bypassed = source?.engine.endsWith('MergeTree') ? source : undefined;
    absences.push({
      ...absence,
      old: find(tables, table),
      hosts: await countHosts(connection, table, cluster),
      bypassed,
    });
  }
  return { connection, cluster, script, absences, tables };
}

/** Whether these need a grant depends on the server's config, so they are simply tried. */
async function tryLaterReads({ connection, cluster, script, absences }: Situation): Promise<void> {
  const converted = script.opening.length > 0 && script.ddl.find(({ effect }) => convertsColumn(effect));
  if (converted) await findUnmet(connection, [conversionsDone(converted.effect.table, cluster)]);
  if (script.rebuild) await connection.execute('SELECT count() FROM system.processes');
  for (const { bypassed } of absences) if (bypassed) await wasInsertedInto(connection, bypassed, cluster, {});
}

/** The caller releases the lock. */
export async function prepare(
  connection: Connection,
  file: MigrationFile,
  script: MigrationScript,
  onProgress: Progress | undefined,
): Promise<{ situation: Situation; lock: Lock | null }> {
  const catalog = await readCatalog(connection);
  const { user } = await oneRow<{ user: string }>(connection, 'SELECT currentUser() AS user');
  const claim = claimOf(file, script, catalog);
  const grants = script.ddl.flatMap(({ effect }) => grantsFor(effect, catalog.tables, user));
  const forLock = claim ? lockGrants(claim.target) : [];
  // The lock comes as early as it can, since the catalog ages until then. A refusal still names every grant.
  if ((await missingGrants(connection, forLock)).length > 0) await requireGrants(connection, [...grants, ...forLock]);
  if (!claim) await requireOneServer(connection);
  const lock = claim && (await takeLock(connection, catalog, claim, onProgress));
  try {
    await requireGrants(connection, grants);
    const situation = await survey(connection, script, claim?.cluster ?? null);
    await tryLaterReads(situation);
    const unmet = claim && (await findUnmet(connection, unaskedPreconditions(script, claim)));
    if (unmet) throw new DriftError(withAdvice(unmet.problem));
    return { situation, lock };
  } catch (error) {
    await lock?.release({ keep: lock.hasTakenOver }).catch(() => {});
    if (!(error instanceof DriftError) || error.message.startsWith('Nothing was changed')) throw error;
    throw new DriftError(`Nothing was changed: ${error.message.replace(/\.$/, '')}.`);
  }
}
