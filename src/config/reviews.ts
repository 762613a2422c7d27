import { DriftError } from '../model/error.js';
import { fullName, type TableName } from '../model/flow.js';
import type { Review } from '../model/review.js';
import { baselineFile, readBaseline } from './baseline.js';
import { readOptional } from './files.js';
import type { Config } from './settings.js';

async function readConfig(named: string | undefined): Promise<Config> {
  const file = named ?? 'drift.yaml';
  const text = await readOptional(file);
  // Imported here, so that a run with no config file does not pay for the parser and the validator.
  if (text !== null) return (await import('./settings.js')).parseConfig(text, file);
  if (named !== undefined) throw new DriftError(`--config names the file "${named}", which does not exist.`);
  return {};
}

/** Validates the config file. The result gives a target's settings, and reads its baseline. */
export async function loadReviews(options: {
  readonly config?: string;
}): Promise<(target: TableName) => Promise<Review>> {
  const { nullable = 'auto', flows } = await readConfig(options.config);
  return async (target) => {
    const flow = flows?.[fullName(target)];
    const settings = {
      nullable,
      skip: flow?.skip ?? false,
      discriminator: flow?.discriminator ?? null,
      maps: flow?.maps ?? [],
      ignore: flow?.ignore ?? [],
    };
    return { settings, baseline: await readBaseline(baselineFile(target, options.config)) };
  };
}
