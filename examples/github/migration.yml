name: drift migration
on:
  schedule:
    - cron: "47 5 * * 1"
  workflow_dispatch:
permissions:
  contents: write
  pull-requests: write
concurrency: drift-migration
jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: npm install
      - run: npx --no -- drift plan --since 7d --out migrations > "$RUNNER_TEMP/plan.txt"
        env:
          CLICKHOUSE_URL: ${{ vars.CLICKHOUSE_URL }}
          CLICKHOUSE_USER: drift_reader
          CLICKHOUSE_PASSWORD: ${{ secrets.DRIFT_READER_PASSWORD }}
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          [ -n "$(git status --porcelain migrations)" ] || exit 0
          git switch -c drift/migration
          git add migrations
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit -m 'Follow the producers'
          git push --force origin drift/migration
          # Indented, so that no key in it is read as Markdown.
          sed 's/^/    /' "$RUNNER_TEMP/plan.txt" > "$RUNNER_TEMP/body.md"
          truncate --size '<60000' "$RUNNER_TEMP/body.md"
          if [ -n "$(gh pr list --head drift/migration --json number --jq '.[].number')" ]; then
            gh pr edit drift/migration --body-file "$RUNNER_TEMP/body.md"
          else
            gh pr create --head drift/migration --title 'Follow the producers' --body-file "$RUNNER_TEMP/body.md"
          fi
