name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

# No job needs a GPU. Debian 12 is what the tools set themselves up on, and its C library is old enough
# for a wheel that Ubuntu 22.04 accepts.
defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: tools/check

  # Every compiler, PyTorch, target and model: each night, on request, and before a release.
  full:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' || github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v4
      - run: tools/check --full

  release:
    if: github.ref_type == 'tag'
    needs: [check, full]
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: grep -F "\"${GITHUB_REF_NAME#v}\"" python/sglk/_version.py
      - name: Build the wheel, the sdist and the index
        run: source tools/bootstrap.sh && python3 -m tools.release
      - name: Install through the index, on the oldest and the newest Python
        run: python3 -m tools.release.check --python 3.10 3.14
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error
