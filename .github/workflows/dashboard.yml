# Needs Pages set to deploy from GitHub Actions. docs/dashboard.md describes the steps.
name: Dashboard

on:
  push:
    branches: [main]
  schedule:
    - cron: "43 3 * * *" # for the commits that a large push left over
  workflow_dispatch:

permissions:
  contents: read

# A run that waits may be replaced by a later one, which then measures its commits too.
concurrency:
  group: dashboard
  cancel-in-progress: false

jobs:
  measure:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 350
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          ref: main # its newest commit, so that a rerun publishes no older pages
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install -e ".[bench]"
      - run: python -m asv_benchmarks publish --limit 6
      - uses: actions/upload-pages-artifact@v3
        with:
          path: asv_benchmarks/.asv/site

  deploy:
    needs: measure
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
