export const formatCount = (count: number): string => count.toLocaleString('en-US');

export const plural = (count: number, noun: string): string => `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** A share that is neither none nor all never reads as 0% or 100%. */
export function formatShare(count: number, total: number): string {
  if (count >= total) return '100%';
  const percent = (100 * count) / total;
  if (count > 0 && percent < 0.1) return '<0.1%';
  return `${Math.min(99.9, Number(percent.toFixed(1)))}%`;
}

/** The first few items, and a count of the rest. */
export function listSome(items: readonly string[], most = 5): string {
  const shown = items.slice(0, most).join(', ');
  return items.length > most ? `${shown} and ${formatCount(items.length - most)} more` : shown;
}

/** Spells out control and direction characters, so that a name cannot move the cursor or start a line. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Cs}\p{Bidi_Control}\u2028\u2029\ufffe\uffff]/gu,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** A command to paste into a POSIX shell. */
export function shellCommand(...words: readonly string[]): string {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(' ');
}

/** Orders by code unit, so that files and reports do not depend on the locale. */
export const compareText = (left: string, right: string): number => Number(left > right) - Number(left < right);
