import { readFile } from 'node:fs/promises';
import { decodeText } from '../model/encoding.js';
import { DriftError, fileProblem } from '../model/error.js';

/** A file's text without its byte order mark, or `null` where there is no such file. */
export async function readOptional(file: string): Promise<string | null> {
  try {
    return decodeText(await readFile(file));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return null;
    throw new DriftError(`Cannot read ${file}: ${fileProblem(error)}.`);
  }
}
