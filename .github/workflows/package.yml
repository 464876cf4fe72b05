# Builds the package for DGX OS (Ubuntu 24.04), and publishes it with a release for each tag vVERSION.
name: package

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04-arm, ubuntu-24.04]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: make check package
      - name: Install it
        run: sudo apt-get install --yes ./build/sparkd_*.deb && sudo sparkd init >/dev/null && sparkd status
      - name: The tag names this version
        if: github.ref_type == 'tag'
        run: test "v$(dpkg-deb --field build/sparkd_*.deb Version)" = "$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: build/sparkd_*.deb
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum sparkd_*.deb > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes sparkd_*.deb SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
