import type { FlowChange } from '../../model/change.js';
import type { Strategy } from '../../model/step.js';
import { type PlannedMigration, planMigration } from '../../plan/migration.js';
import type { Outcome, Rehearsal } from '../../rehearse/rehearsal.js';
import { asStored } from '../../rehearse/spelling.js';
import type { Site } from '../site.js';

export interface Draft {
  readonly change: FlowChange;
  /** The change as a server would store it. */
  readonly stored: FlowChange;
  readonly migration: PlannedMigration;
  readonly outcome: Outcome;
}

/** Puts a change in order and rehearses it. `examples` are rows of the source, as JSONEachRow lines. */
export async function draftMigration(
  site: Site,
  rehearsal: Rehearsal,
  change: FlowChange,
  { examples, strategy }: { readonly examples: readonly string[]; readonly strategy?: Strategy | undefined },
): Promise<Draft> {
  const stored = await asStored((await rehearsal.engine()) ?? site.connection, change);
  const migration = planMigration(change, stored, site.catalog, strategy);
  return { change, stored, migration, outcome: await rehearsal.tryMigration(migration, examples) };
}
