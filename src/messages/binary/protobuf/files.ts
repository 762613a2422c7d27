// Finds .proto files on disk: the producer's, and the copy of the one that a Kafka table names.

import { readFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { decodeText } from '../../../model/encoding.js';
import { DriftError, fileProblem } from '../../../model/error.js';
import { listSome } from '../../../model/text.js';
import type { BinaryOptions } from '../../decoders/decoder.js';
import { reloadProto } from '../../writer.js';
import { type ProtoFiles, type ProtoSchema, parseProto, protoSchemaOf } from './schema.js';

/** The .proto that a Kafka table reads its messages with. */
export interface TableProto {
  readonly files: ProtoFiles;
  readonly schema: ProtoSchema;
  /** How a server learns of a change to it. */
  readonly reload: string;
}

/** The first of these files that is there. */
async function readFirst(paths: readonly string[]): Promise<{ path: string; text: string } | undefined> {
  for (const path of paths) {
    try {
      return { path, text: decodeText(await readFile(path)) };
    } catch (error) {
      if (!/^(ENOENT|ENOTDIR)$/.test((error as NodeJS.ErrnoException).code ?? ''))
        throw new DriftError(`cannot read ${path}: ${fileProblem(error)}`);
    }
  }
  return undefined;
}

const inFolders = (folders: readonly string[]) => async (name: string) =>
  (await readFirst(folders.map((folder) => join(folder, name))))?.text;

/** An import is written from the root of its project, which may be any folder above the file. */
export function parseProtoFile(path: string, text: string, formatSchemas: string | undefined): Promise<ProtoFiles> {
  const folders = [dirname(resolve(path))];
  for (const folder of folders) if (dirname(folder) !== folder) folders.push(dirname(folder));
  return parseProto(basename(path), text, inFolders([...folders, ...(formatSchemas ? [formatSchemas] : [])]));
}

async function findFiles({ table, proto }: BinaryOptions, folder: string | undefined): Promise<ProtoFiles> {
  if (!proto) throw new DriftError(`${table} shows no kafka_schema, so its .proto is not known`);
  if ('text' in proto) return parseProto('format_schema', proto.text, inFolders(folder ? [folder] : []));
  const name = basename(proto.file);
  if (folder === undefined) {
    throw new DriftError(
      `${table} reads Protobuf with ${name}, which only the server has. Give a copy of its format_schemas folder with --format-schemas`,
    );
  }
  const found = await readFirst([...(proto.file.includes('..') ? [] : [join(folder, proto.file)]), join(folder, name)]);
  if (!found)
    throw new DriftError(`${table} reads Protobuf with ${name}, and --format-schemas ${folder} has no such file`);
  return parseProto(name, found.text, inFolders([folder, dirname(found.path)]));
}

export async function readTableProto(options: BinaryOptions, folder: string | undefined): Promise<TableProto> {
  const files = await findFiles(options, folder);
  const wanted = options.proto?.message;
  const message = files.messages.find(({ name }) => name === wanted);
  if (!message) {
    throw new DriftError(
      `${options.table} reads the message "${wanted}", and ${files.main} has only ${listSome(files.messages.map(({ name }) => name)) || 'none'}. ClickHouse finds one at the top of the file, named without its package`,
    );
  }
  const reload = reloadProto('text' in (options.proto ?? {}));
  return { files, schema: protoSchemaOf(message, { id: 0, label: null }), reload };
}
