import type { Connection } from '../clickhouse/connection.js';
import { type Flow, fullName, type Table } from '../model/flow.js';
import { listSome } from '../model/text.js';
import { named, systemTable } from './cluster.js';

interface Definition {
  readonly host: string;
  /** Empty where the host lacks the table. */
  readonly digest: string;
}

/** A sentence on the hosts that disagree with most of the others, or `null` where all agree. */
export function describeDisagreement(subject: string, definitions: readonly Definition[]): string | null {
  const sizeOf = ({ digest }: Definition): number => definitions.filter((other) => other.digest === digest).length;
  const [usual] = definitions.filter(({ digest }) => digest).sort((left, right) => sizeOf(right) - sizeOf(left));
  const hostsWhere = (holds: (digest: string) => boolean): string =>
    listSome(definitions.flatMap(({ host, digest }) => (holds(digest) ? host : [])).sort());
  const missing = hostsWhere((digest) => !digest);
  const different = hostsWhere((digest) => digest !== '' && digest !== usual?.digest);
  const faults = [
    missing && `is missing on ${missing}`,
    different && `is not the same on ${different} as on ${usual?.host}`,
  ];
  return missing || different ? `${subject} ${faults.filter(Boolean).join(', and ')}` : null;
}

/** How the hosts of the flow's cluster differ in its view and its target's columns, a sentence each. */
export async function readReplicaDifferences(connection: Connection, flow: Flow): Promise<string[]> {
  const { cluster, view, storage, target } = flow;
  if (cluster === null) return [];
  const host = "concat(hostName(), ':', toString(tcpPort()))";
  const compare = async (subject: string, table: string, text: string, where: string): Promise<string | null> => {
    // A sum of hashes does not depend on the order of the rows.
    const rows = await connection.rows<Definition>(`SELECT host, max(found) AS digest FROM (
      SELECT ${host} AS host, '' AS found FROM ${systemTable('one', cluster)}
      UNION ALL SELECT host, toString(sum(hash)) FROM (
        SELECT DISTINCT materialize(${host}) AS host, cityHash64(${text}) AS hash
        FROM ${systemTable(table, cluster)} WHERE ${where}) GROUP BY host) GROUP BY host ORDER BY host`);
    return describeDisagreement(subject, rows);
  };
  const columnsOf = (table: Table): Promise<string | null> =>
    compare(`the column list of ${fullName(table)}`, 'columns', 'name, type', named(table, 'table'));
  const differences = await Promise.all([
    // Blanks and brackets are left out, because releases print them differently during an upgrade.
    compare(fullName(view), 'tables', "replaceRegexpAll(as_select, '[ ()`]', '')", named(view)),
    ...(view.ownsTarget ? [] : [...new Set([storage, target])].map(columnsOf)),
  ]);
  return differences.filter((difference) => difference !== null);
}
