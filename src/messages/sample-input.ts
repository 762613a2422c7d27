import { oneRow } from '../clickhouse/connection.js';
import { QueryError } from '../clickhouse/errors.js';
import { DriftError } from '../model/error.js';
import type { Progress } from '../model/progress.js';
import { plural } from '../model/text.js';
import type { Input } from './loader.js';
import { emptySample, type Sample } from './sample.js';

/** The messages of a file, which is read anew for each destination. */
export function sampleInput(sample: Sample, onProgress?: Progress): Input {
  const { name, description } = sample;
  const onCount = (count: number): void => onProgress?.(`${description}: read ${plural(count, 'message')}`);
  return {
    isTopic: false,
    async fill(bench, table, destination) {
      const [ingestion] = destination.ingestions;
      // Imported here, so that a run with no file does not pay for their readers.
      const { loadSample } = await import('./load.js');
      try {
        await loadSample({ bench, table, ingestion, onCount }, sample, destination);
      } catch (error) {
        if (error instanceof QueryError) throw new DriftError(`--sample: cannot load ${name}: ${error.message}`);
        throw error;
      }
      const { isEmpty } = await oneRow<{ isEmpty: number }>(
        bench.connection,
        `SELECT count() = 0 AS isEmpty FROM ${table.name}`,
      );
      if (isEmpty) throw emptySample(name);
      return {
        name: 'the sample',
        description,
        timeColumn: null,
        isComplete: false,
        hasStoredRows: false,
        shape: null,
        locator: { line: '_drift_line' },
      };
    },
  };
}
