/** A failure that is the user's to mend. Its message says what failed, why and what to do, and is safe to print. */
export class DriftError extends Error {
  override name = 'DriftError';
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
