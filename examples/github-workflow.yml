# Runs a CMake project's CUDA tests on a runner with no GPU, and shows the findings under "Code scanning".
# Copy it to .github/workflows/, and set the repository variable CUVET_SOURCE to a wheel's address or to git+URL.
name: CUDA tests
on: [push, pull_request]

permissions:
  contents: read
  security-events: write

jobs:
  cuvet:
    runs-on: ubuntu-24.04
    env:
      CUVET_WITH: nvcc@13.0
      CUVET_SOURCE: ${{ vars.CUVET_SOURCE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/cuvet
          key: cuvet-${{ env.CUVET_WITH }}
      - run: pipx install "$CUVET_SOURCE"
      - run: cuvet build -- cmake -B build
      - run: cuvet build -- cmake --build build
      - run: cuvet check --format sarif -- ctest --test-dir build > cuvet.sarif
      # A check that cannot start writes no report.
      - if: ${{ !cancelled() }}
        run: test -s cuvet.sarif || rm -f cuvet.sarif
      - if: ${{ !cancelled() && hashFiles('cuvet.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: cuvet.sarif
