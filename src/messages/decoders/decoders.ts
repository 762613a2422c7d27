import { avro, protobuf } from './binary.js';
import type { Decoder } from './decoder.js';
import { csv, tsv } from './delimited.js';
import { jsonEachRow } from './json.js';
import { parquet } from './parquet.js';
import { tskv } from './tskv.js';

/** Every format that `drift` reads into typed columns. */
export const DECODERS: readonly Decoder[] = [jsonEachRow, csv, tsv, tskv, parquet, avro, protobuf];

/** The decoder for what ClickHouse calls `format`, if there is one. */
export const decoderFor = (format: string): Decoder | undefined => DECODERS.find(({ names }) => names.test(format));
