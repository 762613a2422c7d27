// An .avsc or a .proto that `--schema` names.

import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { decodeText } from '../../model/encoding.js';
import { DriftError, fileProblem } from '../../model/error.js';
import { parserOf } from '../ingestion.js';
import type { Input } from '../loader.js';
import type { Schema } from './declared.js';
import { loadExamples } from './inputs.js';
import { about } from './schemas.js';

export interface SchemaFile {
  /** The file's name without its folder. */
  readonly name: string;
  /** A .proto and all that it imports, by their names. */
  readonly texts?: ReadonlyMap<string, string>;
  /** Its schema. Of a .proto that is the message which the option names, else the `preferred` one, else the first. */
  schemaFor(preferred?: string): Schema & { readonly indexes?: readonly number[] };
}

/** Later than any schema that a registry has. */
const IDENTITY = { id: Number.MAX_SAFE_INTEGER, label: null };

async function readText(path: string): Promise<string> {
  try {
    return decodeText(await readFile(path));
  } catch (error) {
    throw new DriftError(`--schema: cannot read "${path}": ${fileProblem(error)}.`);
  }
}

/** `option` is a path, and for a .proto may end in `:Message`. */
export async function readSchemaFile(option: string, formatSchemas: string | undefined): Promise<SchemaFile> {
  const [, protoPath, named] = /^(.*\.proto)(?::([\w.]+))?$/i.exec(option) ?? [];
  const path = protoPath ?? option;
  const [name, text] = [basename(path), await readText(path)];
  if (!protoPath) {
    const { parseAvro } = await import('./avro/schema.js');
    const schema = about(`--schema: "${path}"`, () => parseAvro(text, [], IDENTITY));
    return { name, schemaFor: () => schema };
  }
  const [{ parseProtoFile }, { indexesOf, messageNamed, protoSchemaOf }] = await Promise.all([
    import('./protobuf/files.js'),
    import('./protobuf/schema.js'),
  ]);
  const files = await parseProtoFile(path, text, formatSchemas);
  messageNamed(files, named);
  const schemaFor: SchemaFile['schemaFor'] = (preferred) => {
    const chosen = named ?? (preferred && indexesOf(files, preferred) ? preferred : undefined);
    const schema = about(`--schema: "${path}"`, () => protoSchemaOf(messageNamed(files, chosen), IDENTITY));
    return { ...schema, indexes: chosen ? indexesOf(files, chosen) : [0] };
  };
  return { name, texts: files.texts, schemaFor };
}

/** Records that are made up from the schema, anew for each table, since what spans a type depends on its column. */
export function schemaFileInput({ name, schemaFor }: SchemaFile): Input {
  return {
    isTopic: false,
    async fill(bench, table, destination) {
      const [ingestion] = destination.ingestions;
      const parser = parserOf(ingestion, destination.messageColumn === null);
      const sink = table.sink({ ...ingestion, isParsed: parser !== null, isSample: true });
      const decoding = { bench, sink, onCount: () => {} };
      const shape = await loadExamples(
        decoding,
        parser,
        schemaFor(parser?.binary?.proto?.message),
        ingestion.topics[0],
      );
      const facts = { timeColumn: null, isComplete: true, hasStoredRows: false, locator: null };
      return { ...facts, name: 'the schema', description: `schema ${name}`, shape };
    },
  };
}
