# Builds each platform's packages for a version tag, and keeps them as artifacts. It publishes nothing.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Ubuntu on offer, so that the binary runs on older C libraries too.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build the packages, and run a confined command from each
        run: trials/install
      - uses: actions/upload-artifact@v4
        with:
          name: pinfold-${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error
