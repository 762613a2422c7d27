import { FIXTURES } from '../support/fixtures.js';
import { fixtureTests, migratorTests, readerTests, useRelease } from './release-tests.js';

const lab = useRelease('25.8');
fixtureTests(lab, FIXTURES);
readerTests(lab);
migratorTests(lab);
