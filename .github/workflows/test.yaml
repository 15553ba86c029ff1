name: Test
on:
  push: {branches: [main]}
  pull_request:
  workflow_call:
permissions: {contents: read}
concurrency: {group: "test-${{ github.ref }}", cancel-in-progress: true}
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix: {python: ["3.11", "3.12"]}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false, fetch-depth: 0} # earlier releases are installed from history
      - uses: actions/setup-python@v6
        with: {python-version: "${{ matrix.python }}", cache: pip}
      - uses: actions/cache@v4
        with: {path: ~/.cache/shunter, key: "testbed-${{ hashFiles('testbed/*.py') }}"}
      - run: make lint test e2e-install e2e-compatibility
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.12", cache: pip}
      - run: make e2e-cluster
