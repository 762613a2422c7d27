// A JSON Schema's file as it is saved: JSON, YAML, or a registry's answer with the schema inside.
import { readFileSync } from 'node:fs';
import type { Schema } from '@cfworker/json-schema';
import { parseDocument } from 'yaml';
import { decodeText } from '../../model/encoding.js';
import { DriftError } from '../../model/error.js';

function parseYaml(text: string): Schema {
  const document = parseDocument(text, { merge: true });
  const [error] = document.errors;
  // The parser's own words quote the text, and a reference can name any file.
  if (error) throw new DriftError(`it is not one YAML document, as line ${error.linePos?.[0].line ?? 1} shows`);
  return document.toJS();
}

/** Throws a SyntaxError for JSON that is not valid. */
export function readDocument(path: string): Schema {
  const text = decodeText(readFileSync(path));
  const document: Schema = /\.ya?ml$/i.test(path) ? parseYaml(text) : JSON.parse(text);
  if (typeof document?.schema !== 'string' || 'type' in document || 'properties' in document) return document;
  if (document.schemaType === 'JSON') return JSON.parse(document.schema);
  throw new DriftError(`it is a registry's answer with no JSON Schema. Save its "schema" as an .avsc or a .proto`);
}
