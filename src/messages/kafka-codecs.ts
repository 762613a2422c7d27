import { decompress as unzstd } from 'fzstd';
import kafkajs from 'kafkajs';
import lz4 from 'lz4js';
import snappy from 'snappyjs';

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;

/** librdkafka sends one raw block. The Java client sends xerial's framing: a header, then blocks with their lengths. */
function unsnappy(batch: Buffer): Uint8Array {
  if (!batch.subarray(0, XERIAL_MAGIC.length).equals(XERIAL_MAGIC)) return snappy.uncompress(batch);
  const blocks: Uint8Array[] = [];
  for (let at = XERIAL_HEADER_BYTES; at < batch.length; ) {
    const end = at + 4 + batch.readUInt32BE(at);
    blocks.push(snappy.uncompress(batch.subarray(at + 4, end)));
    at = end;
  }
  return Buffer.concat(blocks);
}

/** Teaches kafkajs, which knows only gzip, to read the other codecs. */
export function registerCodecs(): void {
  const { CompressionCodecs: codecs, CompressionTypes: types } = kafkajs;
  const decoders = [
    [types.Snappy, unsnappy],
    [types.LZ4, lz4.decompress],
    [types.ZSTD, unzstd],
  ] as const;
  for (const [type, decode] of decoders)
    codecs[type] = () => ({ decompress: async (batch: Buffer) => Buffer.from(decode(batch)) });
}
