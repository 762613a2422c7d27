// The embedded engine can be years newer than the server, so the server has to accept the new SELECT too.
import type { Deployment } from '../../catalog/deployment.js';
import { QueryError } from '../../clickhouse/errors.js';
import { columnsWithVirtuals } from '../../messages/carry.js';
import type { Change } from '../../model/change.js';
import { type Flow, isOlderThan } from '../../model/flow.js';
import { quoteName, quoteString } from '../../sql/quote.js';
import { replaceSource } from '../../sql/source.js';
import type { Outcome } from './rehearsal.js';

/**
 * Reads no row. A stand-in takes the source's place, which may be a Kafka table or lack its new columns yet.
 * DESCRIBE would not do: it gives a type to an extraction that the server cannot carry out.
 */
function explain({ source, mapping }: Flow): string {
  const columns = columnsWithVirtuals(source).map(
    ({ name, type }) => `materialize(defaultValueOfTypeName(${quoteString(type)})) AS ${quoteName(name)}`,
  );
  // As a subquery, the one place where a read-only user may have SETTINGS.
  return `EXPLAIN SELECT * FROM (${replaceSource(mapping.select, `(SELECT ${columns.join(', ')} WHERE 0)`)})`;
}

/** What stands against the change on the server itself, if anything. */
export async function objectionOfServer(deployment: Deployment, { before, after }: Change): Promise<Outcome | null> {
  const { connection, catalog, isOffline } = deployment;
  const errorOf = (flow: Flow): Promise<QueryError | null> =>
    connection.rows(explain(flow)).then(
      () => null,
      (error: unknown) => (error instanceof QueryError ? error : Promise.reject(error)),
    );
  const error = isOffline ? null : await errorOf(after);
  if (!error) return null;
  const server = `ClickHouse ${catalog.version}`;
  if ((await errorOf(before))?.type !== error.type)
    return { status: 'failed', reason: `${server} refuses the new SELECT: ${error.message}` };
  // Today's SELECT fails alike, as where this user may not read a joined table. That leaves the embedded engine's word.
  if (!isOlderThan(catalog, 26)) return null;
  return { status: 'skipped', reason: `${server} could not analyse the view for this user: ${error.message}` };
}
