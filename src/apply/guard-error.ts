import type { Connection } from '../clickhouse/connection.js';
import { DriftError } from '../model/error.js';
import { LOCKED } from './lock.js';
import { objectionOf } from './precondition.js';

/** A guard found that the server is not what its migration was planned against. */
export class GuardError extends DriftError {
  constructor(readonly objection: string) {
    super(`its guard objects: ${objection}`);
  }
}

export async function runGuard(connection: Connection, sql: string): Promise<void> {
  try {
    await connection.execute(sql);
  } catch (error) {
    const objection = objectionOf(sql, error);
    throw objection === null ? error : new GuardError(objection);
  }
}

/** An objection as a sentence. A new plan is the way out, unless the objection names another. */
export const withAdvice = (objection: string): string =>
  objection === LOCKED || /GRANT|system\.mutations|run this again/.test(objection)
    ? `${objection}.`
    : `${objection}. Plan again against this server.`;
