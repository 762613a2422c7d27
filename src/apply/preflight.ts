// What `apply` and `backfill` make sure of before they change anything: one server, and the grants to finish.

import pLimit from 'p-limit';
import { SERVER_ID } from '../catalog/locks.js';
import { type Connection, oneRow } from '../clickhouse/connection.js';
import { QueryError } from '../clickhouse/errors.js';
import { distinctBy } from '../model/distinct.js';
import { DriftError } from '../model/error.js';
import type { Consumer } from '../model/flow.js';
import type { Engine, TableName } from '../model/table.js';
import { collectionOf } from './consumer.js';
import { type Grant, grantOn, grantText, readHeldGrants } from './grants.js';

/** Sent together, so that each has a connection of its own for a load balancer to place. */
const PROBES = 8;

export const SEVERAL_SERVERS =
  'the URL leads to more than one server, as a load balancer or ClickHouse Cloud does, and no lock holds across them. Give --url the address of one server';

/** Gives the id of the server that answers, and refuses where several do. */
export async function requireOneServer(connection: Connection): Promise<string> {
  const ask = () => oneRow<{ id: string }>(connection, `SELECT ${SERVER_ID} AS id`);
  const [id = '', other] = new Set((await Promise.all(Array.from({ length: PROBES }, ask))).map((row) => row.id));
  if (other !== undefined) throw new DriftError(`Nothing was changed: ${SEVERAL_SERVERS}.`);
  return id;
}

/** For the lock and for a run's own tables, which are kept next to the target. */
export const lockGrants = ({ database }: TableName): Grant[] => [
  ...grantOn({ database }, 'CREATE TABLE', 'DROP TABLE', 'SELECT', 'INSERT'),
  { privilege: 'TABLE ENGINE', parameter: 'Memory' },
];

/** For creating or attaching a Kafka table, beyond CREATE TABLE. */
export function kafkaGrants(engine: Engine | null): Grant[] {
  const collection = collectionOf(engine);
  return [
    { privilege: 'TABLE ENGINE', parameter: 'Kafka' },
    ...(collection === undefined ? [] : [{ privilege: 'NAMED COLLECTION', parameter: collection }]),
  ];
}

/** For detaching the consumers and attaching them again. */
export const pauseGrants = (consumers: readonly Consumer[], cluster: string | null): Grant[] =>
  consumers.flatMap(({ table, view }) => [
    ...grantOn(table, 'DROP TABLE', 'CREATE TABLE'),
    ...(view ? grantOn(view, 'DROP VIEW', 'CREATE VIEW') : []),
    ...kafkaGrants(table.definition.engine),
    ...(cluster === null ? [] : [{ privilege: 'CLUSTER' }]),
  ]);

export async function missingGrants(connection: Connection, grants: readonly Grant[]): Promise<Grant[]> {
  try {
    const answers = await pLimit(PROBES).map(grants, (grant) => connection.execute(`CHECK GRANT ${grantText(grant)}`));
    return grants.filter((_, index) => !answers[index]?.includes('1'));
  } catch (error) {
    // CHECK GRANT came with release 24.11.
    if (!(error instanceof QueryError) || error.type !== 'SYNTAX_ERROR') throw error;
    const isHeld = await readHeldGrants(connection);
    return grants.filter((grant) => !isHeld(grant));
  }
}

/** Refuses, naming every grant that this user lacks. */
export async function requireGrants(connection: Connection, grants: readonly Grant[]): Promise<void> {
  const missing = await missingGrants(connection, distinctBy(grants, grantText));
  if (missing.length === 0) return;
  const statements = missing.map((grant) => `\n  GRANT ${grantText(grant)}`).join('');
  throw new DriftError(`Nothing was changed, since this user lacks the grants to finish:${statements}`);
}
