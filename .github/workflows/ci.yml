name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  session:
    name: ${{ matrix.session }}
    runs-on: ubuntu-24.04
    # Debian 12 has the releases of Intel's tools that the tests use.
    container: python:3.11-bookworm
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        session: [lint, quick, shared, nvidia, hcu, metax, intel]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run ${{ matrix.session }}
