import { migratorTests, readerTests, useRelease } from './release-tests.js';

const lab = useRelease();
readerTests(lab);
migratorTests(lab);
