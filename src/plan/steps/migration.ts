import { fitsOneQuery } from '../../apply/render.js';
import { MAX_QUERY_BYTES } from '../../clickhouse/connection.js';
import type { Change } from '../../model/change.js';
import { DriftError, Uninspected } from '../../model/error.js';
import { type Catalog, hasInnerTarget } from '../../model/flow.js';
import { type Migration, type Strategy, stepsOf } from '../../model/step.js';
import { fullName } from '../../model/table.js';
import { printDefinition } from '../../sql/definition.js';
import { layoutSelect } from '../../sql/layout.js';
import { guardSteps } from './guard.js';
import { markerOf } from './header-line.js';
import { orderSteps } from './order.js';
import { chooseStrategy, dropsView, type StrategyChoice } from './strategy.js';

export interface PlannedMigration extends Migration, StrategyChoice {
  /** What to know before running it, beyond the hazards of its steps. */
  readonly warnings: readonly string[];
}

const SLACK_BYTES = 1024;

function nameOf({ before: flow, columns, rebuild }: Change): string {
  const table = hasInnerTarget(flow) ? flow.mapping.name : flow.target.name;
  if (columns.length === 0) return `${table}_change_view`;
  if (rebuild) return `${table}_rebuild`;
  const verb = columns.every(({ kind }) => kind === 'add') ? 'add' : 'change';
  return `${table}_${verb}_${columns.length > 3 ? `${columns.length}_columns` : columns.map(({ name }) => name).join('_')}`;
}

/** About how long the longest altered definition becomes. The server limits the result of an ALTER as it does a query. */
function storedBytes({ before, after, columns }: Change, altersView: boolean): number {
  const { mapping, storage } = before;
  const added = columns.filter((column) => column.kind === 'add');
  const declare = ({ name, type }: { name: string; type: string }): string => `    \`${name}\` ${type},\n`;
  const extras = added.map(({ comment, codec }) => (comment ? ` COMMENT '${comment}' ${codec}` : codec));
  const definitions = [
    [printDefinition(storage.definition), '``'.repeat(storage.columns.length), ...added.map(declare), ...extras],
    altersView
      ? [
          layoutSelect(after.mapping.select),
          ...[...(mapping.kind === 'view' ? mapping.columns : []), ...added].map(declare),
        ]
      : [],
  ];
  return Math.max(...definitions.map((parts) => Buffer.byteLength(parts.join('')))) + SLACK_BYTES;
}

function warningsOf({ before: flow, columns, rebuild, cautions = [] }: Change): string[] {
  const { mapping: view, storage } = flow;
  const warnings = [...cautions];
  if (hasInnerTarget(flow) && columns.length > 0)
    warnings.push(`The inner table of ${fullName(view)} has another name on every server, so plan against each one.`);
  if (storage.engine.startsWith('Replicated') && flow.cluster === null)
    warnings.push(`No cluster was found for ${fullName(storage)}. If other servers hold it too, give --cluster.`);
  if (rebuild)
    warnings.push(
      'A runner that runs the file again after its EXCHANGE copies the rows again, and adds _earlier to the name of the old table, which a third run drops. drift apply does neither.',
    );
  return warnings;
}

/** Puts a change in order, behind its guard. `stored` is the same change, spelled as a server would store it. */
export function planMigration(change: Change, stored: Change, catalog: Catalog, asked?: Strategy): PlannedMigration {
  const { mapping: view, target, clusterProblem } = change.before;
  if (clusterProblem) throw new Uninspected(`its cluster could not be detected: ${clusterProblem}. Give --cluster.`);
  const choice = chooseStrategy(change, catalog, asked);
  const guard = guardSteps([change, stored], choice.strategy, catalog);
  const steps = orderSteps(change, stored, choice.strategy, catalog);
  const altersView = view.kind === 'view' && !dropsView(change.before, choice.strategy, catalog);
  const fits = [...guard, ...stepsOf(steps, 'up'), ...stepsOf(steps, 'down')].every(fitsOneQuery);
  if (!fits || storedBytes(change, altersView) > MAX_QUERY_BYTES) {
    throw new DriftError(
      `${fullName(view)} or its target would be too long for ClickHouse: max_query_size is ${MAX_QUERY_BYTES / 1024} KiB. ` +
        'Take fewer fields with --add, or keep a wide object whole with --add PATH:String.',
    );
  }
  const warnings = warningsOf(change);
  const header = [
    `Changes ${fullName(view)} and ${fullName(target)}. Written by drift plan.`,
    `Strategy: ${choice.strategy} (${choice.reason}).`,
    `After a failure, mend the cause and run it again. Every statement ${change.rebuild ? 'but the EXCHANGE ' : ''}can be repeated.`,
    ...warnings,
    markerOf(change, stored),
  ];
  return { ...choice, name: nameOf(change), header, guard, steps, warnings };
}
