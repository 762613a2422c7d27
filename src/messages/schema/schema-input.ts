import { mkdtemp, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { Column } from '../../model/table.js';
import type { Input } from '../loader.js';
import { openSample } from '../sample.js';
import { sampleInput } from '../sample-input.js';
import { examplesOf } from './examples.js';
import { fittedTo } from './fit.js';

/** Messages that are made up from a schema, and loaded as a sample is. `kafkaColumns` have to take their values. */
export async function openSchemaInput(file: string, kafkaColumns: readonly Column[], folder: string): Promise<Input> {
  // Imported here, so that a run with no schema does not pay for its parsers.
  const { readSchema } = await import('./read-schema.js');
  const shape = fittedTo(await readSchema(file), kafkaColumns);
  const path = join(await mkdtemp(join(folder, 'schema-')), 'examples.ndjson');
  await writeFile(
    path,
    examplesOf(shape).map((message) => `${message}\n`),
  );
  const examples = sampleInput({
    ...(await openSample(path, folder)),
    name: `the JSON Schema ${basename(file)}`,
    isMadeUp: true,
  });
  const facts = { name: 'the schema', description: `schema ${basename(file)}`, isComplete: true, shape, locator: null };
  return { ...examples, fill: async (...args) => ({ ...(await examples.fill(...args)), ...facts }) };
}
