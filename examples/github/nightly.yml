name: drift report
on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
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
          npx --no -- drift check --since 26h --format github
          --report "markdown=$GITHUB_STEP_SUMMARY" --report html=drift.html
        env:
          CLICKHOUSE_URL: ${{ vars.CLICKHOUSE_URL }}
          CLICKHOUSE_USER: drift_reader
          CLICKHOUSE_PASSWORD: ${{ secrets.DRIFT_READER_PASSWORD }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: drift-report
          path: drift.html
