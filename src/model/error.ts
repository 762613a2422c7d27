/** A failure that is the user's to mend. Its message says what failed, why and what to do, and is safe to print. */
export class DriftError extends Error {
  override name = 'DriftError';
}

/** One flow could not be inspected, which says nothing of the others. */
export class Uninspected extends DriftError {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

const FILE_PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file or folder',
  EISDIR: 'it is a folder',
  ENOTDIR: 'a file stands where a folder should',
  EACCES: 'this user has no permission',
  ERR_ENCODING_INVALID_ENCODED_DATA: 'it is not UTF-8 text. Save it as UTF-8',
  Z_BUF_ERROR: 'its gzip data is cut off',
  Z_DATA_ERROR: 'its gzip data is damaged',
};

/** Why a file could not be read or written, for a sentence that names the file itself. */
export const fileProblem = (error: unknown): string =>
  FILE_PROBLEMS[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error);
