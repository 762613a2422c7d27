import { readCatalog } from '../catalog/catalog.js';
import { type ConnectOptions, connect } from '../clickhouse/connect.js';
import type { Connection } from '../clickhouse/connection.js';
import type { Catalog } from '../model/flow.js';
import type { Progress } from '../model/progress.js';

export interface SiteOptions extends ConnectOptions {
  /** Kafka topics, or targets as `name` or `db.name`. Default: every flow. */
  readonly topic?: readonly string[];
  /** Default: detected from replicated tables. */
  readonly cluster?: string;
  /** The config file. Default: `drift.yaml`, if there is one. */
  readonly config?: string;
  /** Stops the work and cancels its queries. */
  readonly signal?: AbortSignal;
  readonly onProgress?: Progress;
}

/** A ClickHouse and the flows on it. */
export interface Site {
  readonly connection: Connection;
  readonly catalog: Catalog;
}

export async function withSite<T>(options: SiteOptions, work: (site: Site) => Promise<T>): Promise<T> {
  const opened = await connect(options);
  try {
    const connection = options.signal ? opened.until(options.signal) : opened;
    return await work({ connection, catalog: await readCatalog(connection, options.cluster) });
  } finally {
    await opened.close();
  }
}
