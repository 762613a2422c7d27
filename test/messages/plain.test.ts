import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { CompressionCodecs, CompressionTypes } from 'kafkajs';
import lz4 from 'lz4js';
import snappy from 'snappyjs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openSandbox } from '../../src/clickhouse/sandbox/sandbox.js';
import { loadPlainMessages } from '../../src/messages/inputs.js';
import { times, useLab } from '../support/lab.js';

const lab = useLab();
let sandbox = null;
beforeAll(async () => {
  sandbox = await openSandbox();
});
afterAll(() => sandbox.close());

/** Each message as its locator and its bytes, a character a byte. */
async function loaded(options) {
  const { table, locator } = await loadPlainMessages(sandbox, lab.topic, options);
  const place = Object.values(locator).map((column) => `toUInt32(${column})`);
  const rows = await sandbox.connection.rows(
    `SELECT [${place}] AS place, hex(message) AS bytes FROM ${table} ORDER BY place`,
  );
  return rows.map((row) => [...row.place, Buffer.from(row.bytes, 'hex').toString('latin1')]);
}
const sampled = (name, content) => loaded({ sample: lab.write(name, content) });

describe('a sample', () => {
  test('keeps every byte that JSON.parse would change, under any file name', async () => {
    const lines = ['{"n":18446744073709551615,"f":10.0}', '{"a": 1, "a": 2}', '{"s":"\xff\0"}', '"twice"', '{"cut":'];
    const content = gzipSync(Buffer.from(`\xef\xbb\xbf${lines.join('\r\n\r\n')}`, 'latin1'));
    expect(await sampled("it's {a,b}*", content)).toEqual(lines.map((line, index) => [2 * index + 1, line]));
  });

  test.each([
    [
      'a list',
      '[\n  {\n    "a": 1\n  },\n  { "a": 2 }\n]\n',
      [
        [2, '{"a":1}'],
        [5, '{"a":2}'],
      ],
    ],
    [
      'a list on one line',
      '[{"a":1},{"a":2}]\n',
      [
        [1, '{"a":1}'],
        [1, '{"a":2}'],
      ],
    ],
    [
      'lists as messages',
      '[{"a":1}]\n[{"a":2}]\n',
      [
        [1, '[{"a":1}]'],
        [2, '[{"a":2}]'],
      ],
    ],
    [
      'a list under a comment',
      '// note\n[\n{"a":1}\n]',
      [
        [1, '// note'],
        [3, '{"a":1}'],
      ],
    ],
  ])('%s', async (_, content, expected) => expect(await sampled('s.json', content)).toEqual(expected));

  test.each([
    ['s.csv', 'id,zip,price,note\r\n1,007,10.0,"a,\n""b"""\r\n\r\n,,,\r\nN/A,,1e999,true\r\n', [2, 6]],
    ['no-extension', '\uFEFFid;zip;price;note\n1;007;10.0;"a,\n""b"""\nN/A;;1e999;true', [2, 4]],
    ['tabs.csv', 'id\tzip\tprice\tnote\n1\t007\t10.0\t"a,\n""b"""\nN/A\t\t1e999\ttrue', [2, 4]],
    ['s.tsv', 'id\tzip\tprice\tnote\r\n1\t007\t10.0\ta,\\n"b"\r\nN/A\t\\N\t1e999\ttrue\r\n', [2, 3]],
  ])('%s: a cell is typed by its own spelling', async (name, content, [first, second]) => {
    expect(await sampled(name, content)).toEqual([
      [first, '{"id":1,"zip":"007","price":10.0,"note":"a,\\n\\"b\\""}'],
      [second, '{"id":"N\\/A","zip":null,"price":"1e999","note":true}'],
    ]);
  });

  test('a TSKV row has only its own keys, and a row that does not parse stays as written', async () => {
    expect(await sampled('log', 'id=1\ttags=[1,2]\nid\ntskv\tname=x\n')).toEqual([
      [1, '{"id":1,"tags":[1,2]}'],
      [2, 'id'],
      [3, '{"name":"x"}'],
    ]);
  });

  test('Parquet keeps its types', async () => {
    const sample = `${lab.folder}/rows`;
    await lab.sql(`INSERT INTO FUNCTION file('${sample}', Parquet) SELECT 18446744073709551615 AS n, 10.0 AS f,
      [(2.0, NULL)]::Array(Tuple(w Float32, s Nullable(String))) AS items, toDateTime64(0, 3, 'UTC') AS at`);
    expect(await loaded({ sample })).toEqual([
      [1, '{"n":18446744073709551615,"f":10.0,"items":[{"w":2.0,"s":null}],"at":"1970-01-01T00:00:00.000Z"}'],
    ]);
  });

  test.each([
    ['blank.json', '\uFEFF \r\n', /blank\.json" holds no message/],
    ['none.json', '[ ]', /none\.json" holds no message/],
    ['header.csv', 'a,b\n', /header\.csv" holds no message/],
    ['cut.gz', gzipSync('{"a":1}').subarray(0, 14), /cut\.gz": its gzip data is cut off/],
    ['cut.parquet', 'PAR1 and no more', /cannot load .*cut\.parquet/],
    ['huge.json', `{}\n{"a":"${'x'.repeat(2 ** 25)}"}`, /huge\.json.* line 2 is longer than 32 MiB/],
  ])('%s is refused by name', (name, content, problem) => expect(sampled(name, content)).rejects.toThrow(problem));
});

describe('a topic', () => {
  const send = (partition, values, compression) =>
    lab.produce([], { compression, messages: values.map((value) => ({ partition, value })) });

  test('gives the newest of every partition, without tombstones, and a small partition leaves its share', async () => {
    await send(
      0,
      times(50, (n) => `a${n}`),
    );
    await send(1, ['b0']);
    await send(2, [...times(50, (n) => `c${n}`), null]);
    expect(await loaded({ brokers: lab.broker, maxMessages: 5 })).toEqual([
      [0, 48, 'a48'],
      [0, 49, 'a49'],
      [1, 0, 'b0'],
      [2, 49, 'c49'],
    ]);
  });

  test('that is empty ends by itself', async () => {
    await lab.produce([null]);
    expect(await loaded({ brokers: lab.broker })).toEqual([]);
  });

  test('is read in every compression', async () => {
    const sized = (block) => Buffer.concat([Buffer.from(block.length.toString(16).padStart(8, '0'), 'hex'), block]);
    const xerial = (bytes) =>
      Buffer.concat([
        Buffer.from('82534e41505059000000000100000001', 'hex'),
        ...[bytes.subarray(0, 9), bytes.subarray(9)].map((part) => sized(snappy.compress(part))),
      ]);
    const zstd = async (bytes) => {
      const path = `${lab.folder}/batch.zst`;
      await lab.sql(`INSERT INTO FUNCTION file('${path}', RawBLOB) SELECT unhex('${bytes.toString('hex')}')`);
      return readFileSync(path);
    };
    const { GZIP, Snappy, LZ4, ZSTD } = CompressionTypes;
    const codecs = [[Snappy, snappy.compress], [Snappy, xerial], [LZ4, lz4.compress], [ZSTD, zstd], [GZIP]];
    const value = (n) => `${n}`.repeat(500);
    for (const [n, [type, compress]] of codecs.entries()) {
      if (compress)
        CompressionCodecs[type] = () => ({ compress: async ({ buffer }) => Buffer.from(await compress(buffer)) });
      await send(0, [value(n)], type);
    }
    expect(await loaded({ brokers: lab.broker })).toEqual(times(5, (n) => [0, n, value(n)]));
  });
});
