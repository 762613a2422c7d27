import kafkajs from 'kafkajs';
import { expect, test } from 'vitest';
import { registerCodecs } from '../../src/messages/kafka/codecs.js';

// Written by lz4 -BX -B48, with these options: two compressed blocks and a stored one, each with a checksum.
test.each([
  [
    '--content-size',
    'BCJNGHxAYwAAAAAAAADWEgAAAI97ImlkIjoxfQgAEFBkIjoxfaNvopkSAAAAj3siaWQiOjF9CAAQUGQiOjF9o2+imQMAAIBlbmQaA8D4AAAAAHTsF4I=',
  ],
  ['-BD', 'BCJNGFRArhIAAACPeyJpZCI6MX0IABBQZCI6MX2jb6KZCgAAAA8wABhQZCI6MX1fQHqZAwAAgGVuZBoDwPgAAAAAdOwXgg=='],
])('an lz4 frame with block checksums and %s is read', async (_, frame) => {
  registerCodecs();
  const { decompress } = kafkajs.CompressionCodecs[kafkajs.CompressionTypes.LZ4]();
  expect(String(await decompress(Buffer.from(frame, 'base64')))).toBe(`${'{"id":1}'.repeat(12)}end`);
});
