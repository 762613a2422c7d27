import { FIXTURES } from '../support/fixtures.js';
import { fixtureTests, migratorTests, readerTests, useRelease } from './release-tests.js';

const lab = useRelease('24.8');
// A Kafka table of this release has no setting for a password.
fixtureTests(
  lab,
  FIXTURES.filter((name) => name !== 'rename-behind-password'),
);
readerTests(lab);
migratorTests(lab);
