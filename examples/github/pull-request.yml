name: drift before a deploy
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: npm install
      - run: >
          npx --no -- drift check --migrations migrations --topic orders
          --sample samples/orders.ndjson --format github
