/** Says what long work is doing. Each line replaces the one before it. */
export type Progress = (line: string) => void;

/** As in `40 s`, `3 min` or `2.5 h`. */
export function formatDuration(seconds: number): string {
  if (seconds < 90) return `${Math.max(1, Math.round(seconds))} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** As in `, about 3 min left`, by the pace so far. It is empty until some of the work is done. */
export const timeLeft = (elapsedMs: number, done: number, total: number): string =>
  done > 0 && done < total ? `, about ${formatDuration(((elapsedMs / 1000) * (total - done)) / done)} left` : '';
