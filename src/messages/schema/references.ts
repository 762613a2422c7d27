// Follows a JSON Schema's `$ref`, inside its file and into other files. Nothing is ever fetched.
import { statSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { unescape as unescapeUrl } from 'node:querystring';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { dereference, ignoredKeyword, type Schema } from '@cfworker/json-schema';
import { DriftError, fileProblem } from '../../model/error.js';
import { readDocument } from './document.js';

// OpenAPI's `example` holds a message, whose "id" would be taken for the address of a schema.
ignoredKeyword.example = true;

interface SchemaFile {
  readonly path: string;
  /** Its `$id`, or else its path as a URL. */
  readonly address: string;
  readonly byAddress: Readonly<Record<string, Schema | boolean>>;
}

/** Where a reference's file would be. One that is given by a URL is looked for beside the file that refers to it. */
function pathOf(written: string, from: SchemaFile): string {
  if (written.startsWith('file:///')) return fileURLToPath(written);
  const isUrl = /^([a-z][a-z\d+.-]+:|\/)/i.test(written);
  return resolve(dirname(from.path), unescapeUrl(isUrl ? basename(written) : written));
}

export class References {
  private readonly files = new Map<string, SchemaFile>();
  private readonly fileOf = new Map<unknown, SchemaFile>();

  constructor(root: Schema, path: string) {
    this.add(root, resolve(path));
  }

  /** The schema that this one's `$ref` points to. */
  target(schema: Schema): unknown {
    const { $ref = '', __absolute_ref__: absolute = '' } = schema;
    const from = this.fileOf.get(schema);
    const [address = '', fragment] = absolute.split('#');
    const known = [from ?? [], ...this.files.values()].flat().find(({ byAddress }) => address in byAddress);
    const file = known ?? (from && this.open($ref, address, from));
    const found = file?.byAddress[`${known ? address : file.address}${fragment ? `#${fragment}` : ''}`];
    if (found === undefined) throw new DriftError(`its $ref "${$ref}" points to nothing`);
    return found;
  }

  private add(root: Schema, path: string): SchemaFile {
    const byAddress = dereference(root, undefined, pathToFileURL(path));
    const file = { path, byAddress, address: root.__absolute_uri__ ?? '' };
    for (const schema of Object.values(byAddress)) this.fileOf.set(schema, file);
    this.files.set(path, file);
    return file;
  }

  private open(ref: string, address: string, from: SchemaFile): SchemaFile {
    const path = pathOf(ref.replace(/#.*/s, ''), from);
    const refuse = (why: string): DriftError => new DriftError(`its $ref "${ref}" needs the file ${path}: ${why}`);
    if (!statSync(path, { throwIfNoEntry: false })?.isFile())
      throw refuse('there is no such file, and drift fetches nothing. Save that schema there');
    let file = this.files.get(path);
    try {
      file ??= this.add(readDocument(path), path);
    } catch (error) {
      // JSON.parse quotes the text, and a reference can name any file.
      throw refuse(error instanceof SyntaxError ? 'it is not one JSON document' : fileProblem(error));
    }
    if (/^https?:/i.test(ref) && /^https?:/.test(file.address) && file.address !== address)
      throw refuse(`that is another schema, whose $id is ${file.address}`);
    return file;
  }
}
