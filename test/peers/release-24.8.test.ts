import { Kafka, logLevel } from 'kafkajs';
import { expect, inject, test } from 'vitest';
import { FIXTURES } from '../support/fixtures.js';
import { APACHE_KAFKA, fixtureTests, migratorTests, readerTests, useRelease } from './release-tests.js';

// Its Kafka client is too old for Kafka 4, so it consumes from the broker of `npm test`.
const lab = useRelease('24.8', inject('broker'));
// A Kafka table of this release has no setting for a password.
fixtureTests(
  lab,
  FIXTURES.filter((name) => name !== 'rename-behind-password'),
);
readerTests(lab);
migratorTests(lab);

test('a consumer that joins its group on Kafka 4 and can read nothing is broken', async () => {
  const admin = new Kafka({ brokers: [APACHE_KAFKA], logLevel: logLevel.NOTHING }).admin();
  await admin.createTopics({ topics: [{ topic: lab.topic }] }).finally(() => admin.disconnect());
  await lab.flow({ id: 'Int64' }, { consumer: `kafka_broker_list = '${APACHE_KAFKA}'` });
  await lab.load([{ id: 1 }]);
  await lab.eventually(
    "SELECT max(arrayCount(text -> text LIKE 'Local:%', exceptions.text)) >= 5 FROM system.kafka_consumers",
    1,
  );
  expect((await lab.check()).find('broken-flow')).toMatchObject({
    message: 'the consumer inbox.events cannot read its partitions',
    detail: expect.stringMatching(/Required feature not supported by broker$/),
  });
});
