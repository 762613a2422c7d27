import { expect, test } from 'vitest';
import { check } from '../../src/index.js';
import { summarize, useLab } from '../support/lab.js';

const lab = useLab();

test.each([
  ['a day of steady traffic', 80_000, 'number', 2000],
  ['a day of one batch a minute', 80_000, 'intDiv(number, 60) * 60', 1000],
  ['three years', 95_000_000, 'intDiv(number, 3) * 300', 5000],
])('a capped scan of %s sees every change of five minutes', async (_, seconds, age, maxMessages) => {
  await lab.flow({ id: 'Int64' }, { engine: 'MergeTree ORDER BY sent_at' });
  const starts = [0.013, 0.29, 0.5, 0.771, 0.98].map((share) => Math.round(share * seconds));
  const keys = starts.map((start, nth) => `age BETWEEN ${start} AND ${start + 299}, ',"new_${'abcde'[nth]}":1'`);
  const isKept =
    seconds > 1e6 ? `age % 15000 = 0 OR ${starts.map((start) => `abs(age - ${start}) < 600`).join(' OR ')}` : 1;
  await lab.sql(`INSERT INTO raw.events WITH ${age} AS age SELECT concat('{"id":1', multiIf(${keys}, ''), '}'), 'events', 0, number,
    now() - 600 - age AS at, at FROM numbers(${Math.min(seconds, 950_000)}) WHERE ${isKept}`);
  const login = lab.asReader();
  const [{ findings, inspected, messages }] = (await check({ ...login, since: 'all', maxMessages })).flows;
  expect(summarize(findings)).toEqual([...'abcde'].map((letter) => `new-field new_${letter}`));
  expect(inspected).toBeLessThan(Math.min(messages / 2, 1.6 * maxMessages));
});
