# Tests Triton kernels on a runner with no GPU.
# Copy it to .github/workflows/, and set the repository variable CUVET_SOURCE to a wheel's address or to git+URL.
name: Triton tests
on: [push, pull_request]

jobs:
  cuvet:
    runs-on: ubuntu-24.04
    env:
      CUVET_SOURCE: ${{ vars.CUVET_SOURCE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/cuvet
          key: cuvet-triton-${{ github.sha }}
          restore-keys: cuvet-triton-
      - run: pipx install "$CUVET_SOURCE"
      - run: pip install torch numpy pytest
      - run: cuvet check -- pytest
