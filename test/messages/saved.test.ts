// Files as people and tools save them: each gives the clean file's messages, or is refused with its name and the cause.
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { openSandbox } from '../../src/clickhouse/sandbox/sandbox.js';
import { decoderFor } from '../../src/messages/decoders/decoders.js';
import { wholeMessagesOf } from '../../src/messages/ingestion.js';
import { openInput } from '../../src/messages/inputs.js';
import { Loader } from '../../src/messages/loader.js';
import { useLab } from '../support/lab.js';

const lab = useLab();
let sandbox = null;
beforeAll(async () => {
  sandbox = await openSandbox();
});
afterAll(() => sandbox.close());

const latin1 = (text) => Buffer.from(text, 'latin1');
const utf16 = (text) => Buffer.from(`\uFEFF${text}`, 'utf16le');
const lines = (items) => items.map((one) => `${typeof one === 'string' ? one : JSON.stringify(one)}\n`).join('');

async function load(name, content, destination, select) {
  const input = await openInput({ sample: lab.write(name, content) }, lab.folder);
  const { table } = await new Loader(sandbox, lab.folder).load(input, { readsLists: false, ...destination });
  return sandbox.connection.rows(`SELECT ${select} FROM ${table} ORDER BY _drift_line`);
}

/** The messages of a file, for a raw table whose view reads these keys. */
async function messagesOf(name, content, keys = ['id', 'name']) {
  const columns = ['body', 'loaded'].map((column) => ({ name: column, type: 'String' }));
  const destination = { columns, messageColumn: 'body', keys, ingestions: [wholeMessagesOf([])] };
  const rows = await load(name, content, destination, 'hex(body) AS bytes');
  return rows.map(({ bytes }) => Buffer.from(bytes, 'hex').toString());
}

const SENT = [String.raw`{"id":18446744073709551615,"name":"it's \"à\"\n;|\\"}`, '{"id":10.0,"name":"b"}'];
const kcat = (payload, offset = 0) => ({
  topic: 't',
  partition: 0,
  offset,
  tstype: 'create',
  ts: 1,
  broker: 1,
  key: null,
  payload,
});

const LOGGED =
  '[2024-05-01 10:00:00,123] WARN [Consumer clientId=c] No leader (org.apache.kafka.clients.NetworkClient)';
const PLACE = { partition: 0, offset: 1, timestamp: 1 };
const REDPANDA = {
  partitionID: 0,
  offset: 1,
  timestamp: 1,
  isTransactional: false,
  value: { payload: '?', encoding: 'json' },
};
const withJson = (record, json) => JSON.stringify(record).replace('"?"', () => json);

describe('a dump of a topic gives its messages byte for byte', () => {
  test.each([
    ['kcat -J', lines([...SENT.map(kcat), kcat(null), '% Reached end of topic t [0] at offset 3: exiting'])],
    ['kcat -J with a field that jq added', lines(SENT.map((one) => ({ ...kcat(one), day: 1 })))],
    ['kcat -J through jq -s', JSON.stringify(SENT.map(kcat), null, 2)],
    ['kcat -J from PowerShell', utf16(lines(SENT.map(kcat)))],
    [
      'rpk',
      SENT.map((value) => JSON.stringify({ topic: 't', value, timestamp: 1, partition: 0, offset: 0 }, null, 2)).join(
        '\n',
      ),
    ],
    ['the console consumer', lines([...SENT, '^CProcessed a total of 2 messages'])],
    [
      'kcat with its notices',
      lines(['me@host:~$ kcat -b b -t t', '% Auto-selecting Consumer mode (use -P or -C to override)', ...SENT, '^C']),
    ],
    [
      'kubectl exec',
      lines(['Defaulted container "kafka" out of: kafka, init', ...SENT, 'command terminated with exit code 130']),
    ],
    ['the console consumer with its log', lines([LOGGED, SENT[0], LOGGED, SENT[1], LOGGED])],
    ['the console consumer with its log and keys', lines([LOGGED, ...SENT.map((one) => `k\t${one}`), LOGGED])],
    ['Kafka UI', JSON.stringify(SENT.map((content) => ({ ...PLACE, keySize: 1, valueSerde: 'String', content })))],
    ['Confluent Cloud', `[${SENT.map((one) => withJson({ ...PLACE, exceededFields: null, value: '?' }, one))}]`],
    ['Redpanda Console', `[${SENT.map((one) => withJson(REDPANDA, one))}]`],
    ...[
      'k\t',
      'null\t',
      '\t',
      '{"id":1}\t',
      'CreateTime:1\t',
      'NO_HEADERS\tk\t',
      'a:b,c:d\tk\t',
      'LogAppendTime:1\tPartition:0\tOffset:5\ta:b\tk\t',
    ].map((prefix) => [
      `the console consumer, after ${JSON.stringify(prefix)}`,
      lines([...SENT, 'null'].map((one) => prefix + one)),
    ]),
  ])('%s', async (_, content) => {
    for (const keys of [['id', 'name'], []]) expect(await messagesOf('dump.txt', content, keys)).toEqual(SENT);
  });

  test('with a message of several lines, and a record that is cut off', async () => {
    expect(await messagesOf('d.txt', 'a\t{\n\t"id": 1\n}\nb\t{"id":2}\n')).toEqual(['{\n\t"id": 1\n}', '{"id":2}']);
    expect(await messagesOf('d.json', lines([kcat('{}'), '{"topic":"t","pay']))).toEqual(['{}', '{"topic":"t","pay']);
  });

  test("with a line of the producer's own log, which is a message", async () => {
    const sent = [SENT[0], '[2024-05-01 10:00:00,123] WARN retrying (com.shop.Producer)', '% done'];
    expect(await messagesOf('d.txt', lines(sent))).toEqual(sent);
  });

  test('whatever they hold', async () => {
    const sent = fc.sample(fc.string({ unit: 'grapheme', minLength: 1 }), { seed: 5, numRuns: 200 });
    const escaped = lines(sent.map(kcat)).replace(
      /[\u0100-\uffff]/g,
      (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
    );
    expect(await messagesOf('d.json', escaped)).toEqual(sent);
  });
});

test('a list on one line may be longer than a message, and a dumped message may have millions of escapes', async () => {
  const long = JSON.stringify({ id: '"'.repeat(3e6) });
  expect(await messagesOf('s.json', `[${Array(6).fill(JSON.stringify({ id: 'x'.repeat(6e6) }))}]`)).toHaveLength(6);
  expect((await messagesOf('s.json', lines([kcat(long)])))[0] === long).toBe(true);
});

describe('an export of the raw table gives its messages byte for byte', () => {
  async function exported(format, columns) {
    const path = `${lab.folder}/exported`;
    const hex = SENT.map((one) => `unhex('${Buffer.from(one).toString('hex')}')`);
    await sandbox.connection.execute(`INSERT INTO FUNCTION file('${path}', ${format}) SELECT ${columns} FROM (SELECT
      arrayJoin([${hex}]) AS body, 'k' AS _key, 7 AS _offset, now() AS loaded) SETTINGS engine_file_truncate_on_insert = 1`);
    return readFileSync(path);
  }
  const TABLES = ['CSV', 'TSV', 'TSVRaw', 'JSONCompactEachRow'].flatMap((name) =>
    ['', 'WithNames', 'WithNamesAndTypes'].map((end) => name + end),
  );

  test.each([...TABLES, 'JSON', 'JSONCompact', 'TSKV', 'Parquet', 'Native'])('%s', async (format) => {
    for (const columns of ['*', 'body', '_offset, body']) {
      const name = format === 'TSV' ? 'raw.tsv' : 'raw';
      expect(await messagesOf(name, await exported(format, columns)), columns).toEqual(SENT);
    }
  });

  test('with its names in capitals, and a footer', async () => {
    const rows = await exported('CSV', 'body, _offset');
    expect(await messagesOf('raw.csv', `BODY,_OFFSET\n${rows}\n2 rows in set.\n`)).toEqual(SENT);
  });

  test.each(['body', 'body,_key'])('with a last message that is text, under %s', async (names) => {
    const row = (cell) => names.replace('body', cell).replace('_key', '');
    const content = lines([names, row('"{""id"":1}"'), '', row('Bad Gateway')]);
    expect(await messagesOf('raw.csv', content)).toEqual(['{"id":1}', 'Bad Gateway']);
  });

  test("DBeaver's JSON", async () => {
    const result = { 'select *\nfrom raw.t': SENT.map((body) => ({ body, _offset: 1 })) };
    expect(await messagesOf('raw.json', JSON.stringify(result, null, 1))).toEqual(SENT);
  });

  test('JSONEachRow, unless the messages could look just so', async () => {
    expect(await messagesOf('raw', await exported('JSONEachRow', '*'))).toEqual(SENT);
    await expect(messagesOf('raw', await exported('JSONEachRow', 'body'))).rejects.toThrow(
      /raw" has its JSON under "body"/,
    );
  });

  test.each(['Pretty', 'PrettyCompact', 'Vertical', 'Markdown', 'Values'])('%s is refused', async (format) => {
    await expect(messagesOf('raw', await exported(format, '*'))).rejects.toThrow(/raw" is query output/);
  });
});

describe('a message that only looks like a wrapping stays whole', () => {
  test.each([
    [kcat('{"id":1}'), ['topic', 'payload']],
    [kcat('{"x":1}'), ['topic', 'offset']],
    [{ topic: 't', partition: 0, offset: 1, timestamp: 1, value: 21.5 }, []],
    [{ partition: 0, offset: 1, payload: '{"id":1}', error: 'x' }, []],
    [{ payload: { id: 1 } }, ['id']],
    [{ body: 'hello' }, ['id']],
    [{ body: '{"id":1}' }, ['body']],
    [{ id: 1, message: '{"id":1,"name":"a"}' }, ['id', 'name']],
    [{ level: 'info', message: '{"a":1}' }, []],
    [{ meta: [{ name: 'a', type: 'b' }], data: [{ a: 1 }], rows: 1 }, ['data']],
  ])('%j, where the view reads %j', async (message, keys) => {
    expect(await messagesOf('s.json', lines([message]), keys)).toEqual([JSON.stringify(message)]);
  });

  test('but a dump of such messages is opened once', async () => {
    const message = JSON.stringify(kcat('{"id":1}'));
    expect(await messagesOf('s.json', lines([kcat(message)]), ['topic', 'payload'])).toEqual([message]);
  });
});

test('the colours of jq -C are no part of the messages, wherever a chunk ends', async () => {
  const paint = (code, text) => `\x1b[${code}m${text}\x1b[0m`;
  const ids = Array.from({ length: 20_000 }, (_, id) => id);
  const painted = ids.map(
    (id) => `${paint('1;39', '{')}${paint('34;1', '"id"')}:${paint('0;39', id)}${paint('1;39', '}')}`,
  );
  expect(await messagesOf('s', lines(painted))).toEqual(ids.map((id) => `{"id":${id}}`));
});

describe('a table gives the rows of the clean one', () => {
  const CLEAN = 'id,name,price,paid\n1,voilà,2.5,true\n2,b,1234.75,false\n';
  const ROWS = ['{"id":1,"name":"voilà","price":2.5,"paid":true}', '{"id":2,"name":"b","price":1234.75,"paid":false}'];
  const semicolons = CLEAN.replaceAll(',', ';');

  test.each([
    ['clean', CLEAN],
    ['a title', `Orders, May\r\n\r\n${CLEAN}`],
    ['padded titles', `Orders,,,\nExported,2024-05-06,,\n,,,\n${CLEAN}`],
    ['a row of types', CLEAN.replace('\n', '\nInt64,Nullable(String),"Decimal(9, 2)",Bool\n')],
    ['blanks', CLEAN.replaceAll(',', ' , ').replace(' b ', ' "b" ')],
    ['empty rows and columns', CLEAN.replaceAll('\n', ',,\n,,,,,\n\n')],
    ['TRUE', CLEAN.replace('true', 'TRUE').replace('false', 'False')],
    ['thousands', CLEAN.replace('1234.75', '"1,234.75"')],
    ['decimal commas', `sep=;\n${semicolons.replaceAll('.', ',').replace('1234', '1.234')}`],
    ['quoted decimal commas', CLEAN.replace(/(\d+)\.(\d+)/g, '"$1,$2"')],
    ['a count of rows', `${CLEAN}(2 rows)\n`],
    ['a footer', `${CLEAN}\nExported May 6, 2024\nConfidential\n`],
    ['a padded footer', `${CLEAN},,,\nSource: shop,,,\n`],
    ['t and f', CLEAN.replace('true', 't').replace('false', 'f')],
    ['WAHR', semicolons.replace('true', 'WAHR').replace('false', 'FALSCH')],
    ['ИСТИНА', semicolons.replace('true', 'ИСТИНА').replace('false', 'ЛОЖЬ')],
    ['Swiss thousands', semicolons.replace('1234', "1'234")],
    ['a rule under the header', CLEAN.replaceAll(',', ' | ').replace('\n', '\n---+---+---+---\n')],
    ['bars', CLEAN.replaceAll(',', '|')],
    ['quotes between tabs', `\uFEFF${CLEAN.replaceAll(',', '\t').replace(/[^\t\n]+/g, '"$&"')}`],
    ['UTF-16', utf16(CLEAN.replaceAll(',', '\t'))],
    ['UTF-16, big end first', utf16(CLEAN).swap16()],
    ['carriage returns', CLEAN.replaceAll('\n', '\r')],
  ])('%s', async (_, content) => {
    for (const [name, keys] of [
      ['s.csv', ['id']],
      ['s.tsv', []],
      ['s', []],
    ])
      expect(await messagesOf(name, content, keys), name).toEqual(ROWS);
  });

  test.each([
    ['Report,Orders\nid,name\n1,a\n', ['{"id":1,"name":"a"}']],
    ['name,city\nann,Oslo\n', ['{"name":"ann","city":"Oslo"}']],
    ['Orders,,\na,b,c\n1,,\n', ['{"a":1,"b":null,"c":null}']],
    ['name,kind\ndate,text\n', ['{"name":"date","kind":"text"}']],
    ['id,name\n1,SAND\n2,CLAY\n', ['{"id":1,"name":"SAND"}', '{"id":2,"name":"CLAY"}']],
    ['id,tel\n1,612 345 678\n', ['{"id":1,"tel":"612 345 678"}']],
    ['ID,name\n1,a\n', ['{"ID":1,"name":"a"}']],
    ['id,name\n1,a\n\nBad Gateway\n2,b\n', ['{"id":1,"name":"a"}', 'Bad Gateway', '{"id":2,"name":"b"}']],
    ['id,name\n1,a\n\n2\n', ['{"id":1,"name":"a"}', '2']],
    ['id,name\n1,a\noops\n', ['{"id":1,"name":"a"}', 'oops']],
    ['name,id\nann,1\n\nbo li,\n', ['{"name":"ann","id":1}', '{"name":"bo li","id":null}']],
    ['id,name\n7d4,a\n\nfe2,\n', ['{"id":"7d4","name":"a"}', '{"id":"fe2","name":null}']],
    ['id,price\n1,NULL\n2,"2,5"\n', ['{"id":1,"price":null}', '{"id":2,"price":2.5}']],
    ['id,sex\n1,f\n2,f\n', ['{"id":1,"sex":"f"}', '{"id":2,"sex":"f"}']],
    ['name\nann\n', ['{"name":"ann"}']],
    ['id;ip\n1,5;10.100.200.100\n', ['{"id":1.5,"ip":"10.100.200.100"}']],
    ['id;list\n1;1,2\n2;1,2,3\n', ['{"id":1,"list":"1,2"}', '{"id":2,"list":"1,2,3"}']],
    ['id,extra\n1,"{""id"":2}"\n', [String.raw`{"id":1,"extra":"{\"id\":2}"}`]],
  ])('%j', async (content, rows) => expect(await messagesOf('s.csv', content)).toEqual(rows));
});

test.each([
  ['s.csv', '1,a\n2,b\n', 'has no header'],
  ['s.csv', 'ann,Oslo\nbob,Oslo\n', 'has no header'],
  ['s.csv', 'id;price\n1;1,234\n', 'has a number on line 2, in the column "price"'],
  ['s.csv', 'id,n\n1,2\nTotal,2\n', 'has a row of totals on line 3'],
  ['s.csv', 'id;n\n1;2\nSumme;2\n', 'has a row of totals on line 3'],
  ['s.csv', 'id,n\n1,2\nBad Gateway\n', 'ends in text on line 3'],
  ['s.csv', 'id,n\n1,2\n\n3,4\n\nBad Gateway\n', 'ends in text on line 6'],
  ['s.csv', 'ID,Name\n1,a\n', 'has its header in another letter case than the view reads, as "ID" for "id"'],
  ['s.csv', 'tags\na|b\nc|d\n', 'has no header'],
  ['s.csv', 'id,id\n1,2\n', 'has two columns named "id"'],
  ['s.csv', 'id,name\n1,a\n2,"b\n3,c\n', 'has a misplaced or unclosed quote'],
  ['s.csv', latin1('id,name\n1,a\n2,Zoë\n'), 'is not UTF-8 text, as line 3 shows'],
  ['s.json', Buffer.from('{"id":1}', 'utf16le'), 'is UTF-16 with no byte order mark'],
  ['s.txt', 'k:{"id":1}\n', 'has text before the JSON'],
  ['s.txt', 'k:{"id":1}\nk:\nProcessed a total of 2 messages\n', 'has text before the JSON'],
  ['s.txt', '{"id":1}-{"id":1,"name":"a"}\n', 'has text before the JSON'],
  ['s.json', lines([{ ...PLACE, unknown: 1, content: '{"id":1}' }]), 'has its JSON under "content"'],
  ['s.txt', String.raw`{"name":"it\'s"}`, "has lines that are JSON only once TSV's backslashes"],
  ['s.json', lines([{ partition: 0, offset: 1, value: { id: 1 } }]), 'has its JSON under "value"'],
])('%s is refused: %j', (name, content, problem) =>
  expect(messagesOf(name, content)).rejects.toThrow(`${name}" ${problem}`),
);

describe("a Kafka table that reads CSV judges the producer's own spelling", () => {
  const columns = [
    { name: 'id', type: 'Int64' },
    { name: 'price', type: 'Float64' },
  ];
  async function verdicts(content, hasHeader) {
    const parser = { decoder: decoderFor('CSV'), hasHeader, columns, settings: { format_csv_delimiter: ';' } };
    const destination = { columns, messageColumn: null, ingestions: [{ ...wholeMessagesOf([]), columns, parser }] };
    const rows = await load(
      's',
      content,
      destination,
      "if(_drift_rejection = '', toString(price), 'refused') AS verdict",
    );
    return rows.map(({ verdict }) => verdict);
  }

  test.each([
    ['1;2.5\n2;3,5\n', false],
    ['id;price\n1;2.5\n2;3,5\n', false],
    ['Orders\n\nid;price\nInt64;Float64\n1;2.5\nid;price\n2;3,5\n', true],
    [lines(['1;2.5', '2;3,5'].map(kcat)), false],
    ['CreateTime:1\t1;2.5\nCreateTime:2\t2;3,5\n', false],
  ])('%j', async (content, hasHeader) => expect(await verdicts(content, hasHeader)).toEqual(['2.5', 'refused']));

  test('and another separator is refused', () =>
    expect(verdicts('id,price\n1,2.5\n', true)).rejects.toThrow('where the Kafka table reads ";"'));
});
