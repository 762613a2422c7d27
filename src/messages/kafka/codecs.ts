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

const LZ4 = { flagsAt: 4, blockChecksums: 0x10, contentSize: 0x08, headerBytes: 7, blockLength: 0x7fffffff };

/** lz4js looks for a block's checksum before the block, where the format has it after. So it gets a frame with none. */
function unlz4(frame: Buffer): Uint8Array {
  const flags = frame.readUInt8(LZ4.flagsAt);
  if (!(flags & LZ4.blockChecksums)) return lz4.decompress(frame);
  let at = LZ4.headerBytes + (flags & LZ4.contentSize ? 8 : 0);
  const parts = [frame.subarray(0, at)];
  while (frame.readUInt32LE(at) !== 0) {
    const end = at + 4 + (frame.readUInt32LE(at) & LZ4.blockLength);
    parts.push(frame.subarray(at, end));
    at = end + 4;
  }
  const bare = Buffer.concat([...parts, frame.subarray(at)]);
  bare[LZ4.flagsAt] = flags & ~LZ4.blockChecksums;
  return lz4.decompress(bare);
}

/** Teaches kafkajs, which knows only gzip, to read the other codecs. */
export function registerCodecs(): void {
  const { CompressionCodecs: codecs, CompressionTypes: types } = kafkajs;
  const decoders = [
    [types.Snappy, unsnappy],
    [types.LZ4, unlz4],
    [types.ZSTD, unzstd],
  ] as const;
  for (const [type, decode] of decoders)
    codecs[type] = () => ({ decompress: async (batch: Buffer) => Buffer.from(decode(batch)) });
}
