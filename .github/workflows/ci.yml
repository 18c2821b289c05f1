name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The client tests install Debian's packages, and some make network namespaces and mounts.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Add Python, clippy and rustfmt
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends python3-venv
          rustup component add clippy rustfmt
          git config --global --add safe.directory "$PWD"
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run
      # Not in .ci/run, whose result should not change with the day.
      - run: target/linters/bin/cargo-deny check advisories

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: docker build --tag troika .
      - run: .ci/test-image troika
