name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the last release's tests come from the history
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: "22"
      # It installs llama.cpp, for the tests with a real model, and actionlint.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - uses: actions/cache@v4
        with:
          path: .cache/local-model
          key: local-model-${{ matrix.os }}-${{ hashFiles('examples/local-model/**') }}
      # Ubuntu 24.04 refuses user namespaces, and in CI the sandbox's tests must run.
      - if: runner.os == 'Linux'
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - if: startsWith(github.ref, 'refs/tags/')
        run: tests/released/run

  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: packaging/build
      - name: Try both
        run: |
          tar -xzf dist/*.tar.gz rhagent
          ./rhagent script eval '6 * 7'
          pip install --no-index dist/*.whl
          cmp rhagent "$(command -v rhagent)"
          python -I -c 'import rhagent; assert rhagent.Engine().eval("6 * 7") == 42'
      - uses: actions/upload-artifact@v4
        with:
          name: rhagent-${{ matrix.os }}
          path: dist/
          if-no-files-found: error
