# This workflow has not run on a hosted runner. Its steps are the README's commands.
name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", oldest: "1"}
          - {python: "3.13", oldest: ""}
    env:
      OLDEST: ${{ matrix.oldest }}
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu  # The CUDA builds take gigabytes.
      UV_TORCH_BACKEND: cpu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make demo
      - run: make test
      - run: make lint docs
        if: ${{ !matrix.oldest }}
