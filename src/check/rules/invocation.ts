import { isVersionColumn, whyPinned, whyUnrebuildable } from '../../catalog/rebuilds.js';
import type { Flow } from '../../model/flow.js';
import type { Command } from '../../model/remedy.js';

/** How a suggested command names a flow, and the messages that this run looked at. */
export interface Invocation {
  /** The value of `--topic`. */
  readonly handle: string;
  /** The options that picked the messages, such as `--since 7d`. */
  readonly options: readonly (readonly [flag: string, value: string])[];
}

/** Those of the options that a command takes. `backfill` picks no messages, and needs a server. */
export function optionsFor(verb: Command['verb'], { options }: Invocation): string[] {
  return options.filter(([flag]) => verb !== 'backfill' || ['--config', '--cluster'].includes(flag)).flat();
}

/** A plan that may change the type of this column needs `--rebuild` where no ALTER can. */
export function withRebuild(given: Command, flow: Flow, column: string | null | undefined): Command {
  const mayRetype = given.verb === 'plan' && [undefined, '--retype'].includes(given.args[0]);
  const isPinned = column && (whyPinned(flow.storage, column) || isVersionColumn(flow.storage, column));
  return mayRetype && isPinned && !whyUnrebuildable(flow) ? { ...given, args: [...given.args, '--rebuild'] } : given;
}

/** Makes a rule's command one that can be typed as it is. */
export function completeCommand(given: Command, invocation: Invocation): Command {
  const { verb, args } = given;
  const out = verb === 'plan' ? ['--out', 'migrations'] : [];
  return { ...given, args: ['--topic', invocation.handle, ...optionsFor(verb, invocation), ...args, ...out] };
}
