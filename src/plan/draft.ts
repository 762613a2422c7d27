import type { Deployment } from '../catalog/deployment.js';
import type { Change } from '../model/change.js';
import type { Strategy } from '../model/step.js';
import { objectionOfServer } from './rehearsal/on-server.js';
import type { Outcome, Rehearsal } from './rehearsal/rehearsal.js';
import { asStored } from './rehearsal/spelling.js';
import { type PlannedMigration, planMigration } from './steps/migration.js';

export interface Draft {
  readonly change: Change;
  /** The change as a server would store it. */
  readonly stored: Change;
  readonly migration: PlannedMigration;
  readonly outcome: Outcome;
}

/** Puts a change in order and rehearses it. `examples` are rows of the source, as JSONEachRow lines. */
export async function draftMigration(
  deployment: Deployment,
  rehearsal: Rehearsal,
  change: Change,
  { examples, strategy }: { readonly examples: readonly string[]; readonly strategy?: Strategy | undefined },
): Promise<Draft> {
  const stored = await asStored((await rehearsal.engine()) ?? deployment.connection, change);
  const migration = planMigration(change, stored, deployment.catalog, strategy);
  const rehearsed = await rehearsal.tryMigration({ change, stored, migration }, examples);
  const objection = rehearsed.status === 'failed' ? null : await objectionOfServer(deployment, change);
  return { change, stored, migration, outcome: objection ?? rehearsed };
}
