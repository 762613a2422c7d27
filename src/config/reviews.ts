import { existsSync } from 'node:fs';
import { DriftError } from '../model/error.js';
import { type Connector, shownName } from '../model/flow.js';
import type { Review } from '../model/review.js';
import { fullName, type TableName } from '../model/table.js';
import { baselineOf } from './baseline.js';
import { readOptional } from './files.js';
import type { Config } from './settings.js';

/** What people have said about flows that no definition shows. The maps are by `db.name`. */
export interface Declarations {
  readonly connectors: ReadonlyMap<string, Connector>;
  readonly timeColumns: ReadonlyMap<string, string>;
  /** The values of `--topic`, since one may name a table that a connector fills. */
  readonly named: readonly string[];
}

export interface Reviews {
  readonly file: string;
  /** The tables that the config has an entry for, as `db.name`, each with its keys. */
  readonly entries: ReadonlyMap<string, readonly string[]>;
  /** Gives a target's settings, and reads its baseline. */
  readonly reviewOf: (target: TableName) => Promise<Review>;
}

const DEFAULT_FILES = ['drift.yaml', 'drift.yml'] as const;

function defaultFile(): string {
  const [file = DEFAULT_FILES[0], second] = DEFAULT_FILES.filter((name) => existsSync(name));
  if (second) throw new DriftError(`This folder has both ${file} and ${second}. Remove one, or name it with --config.`);
  return file;
}

async function readConfig(named: string | undefined): Promise<Config> {
  const file = named ?? defaultFile();
  const text = await readOptional(file);
  // Imported here, so that a run with no config file does not pay for the parser and the validator.
  if (text !== null) return (await import('./settings.js')).parseConfig(text, file);
  if (named !== undefined) throw new DriftError(`--config names the file "${file}", which does not exist.`);
  return {};
}

export async function loadDeclarations(options: {
  readonly config?: string;
  readonly topic?: readonly string[];
}): Promise<Declarations> {
  const { flows } = await readConfig(options.config);
  const [connectors, timeColumns] = [new Map<string, Connector>(), new Map<string, string>()];
  for (const [name, flow] of Object.entries(flows ?? {})) {
    if (flow?.topic)
      connectors.set(name, { topics: flow.topic.split(',').map((one) => one.trim()), root: flow.root ?? [] });
    if (flow?.timeColumn) timeColumns.set(name, flow.timeColumn);
  }
  return { connectors, timeColumns, named: options.topic ?? [] };
}

/** Reads and validates the config file. */
export async function loadReviews({ config }: { readonly config?: string }): Promise<Reviews> {
  const file = config ?? defaultFile();
  const { nullable = 'auto', flows } = await readConfig(config);
  const reviewOf = async (target: TableName): Promise<Review> => {
    const flow = flows?.[fullName(shownName(target))] ?? flows?.[fullName(target)];
    const settings = {
      nullable,
      skip: flow?.skip ?? false,
      discriminator: flow?.discriminator ?? null,
      maps: flow?.maps ?? [],
      ignore: flow?.ignore ?? [],
    };
    return { settings, baseline: await baselineOf(target, config) };
  };
  const entries = new Map(Object.entries(flows ?? {}).map(([name, flow]) => [name, Object.keys(flow ?? {})]));
  return { file, entries, reviewOf };
}
