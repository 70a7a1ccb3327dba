#!/usr/bin/env bash
# Prints which of compute-sanitizer's tools report each program of defects.cu, and which report its corrected twin.
# It needs an sm_90 GPU. defects.txt is its output.
set -eu
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
nvcc -arch=sm_90 -lineinfo "$(dirname "$0")/defects.cu" -o "$work/defects"
echo "# $(nvidia-smi --query-gpu=name --format=csv,noheader), nvcc $(nvcc --version | grep -o 'V[0-9.]*$')," \
  "compute-sanitizer $(compute-sanitizer --version | grep -i '^version')"

# Each tool has the options that make it find the most.
tools=("memcheck --padding 256 --track-stream-ordered-races all" racecheck initcheck synccheck)
reporters() {
  for tool in "${tools[@]}"; do
    timeout 30 compute-sanitizer --tool $tool "$work/defects" "$@" >"$work/$*.${tool%% *}" 2>&1 || true
    summary=$(grep -m 1 ' SUMMARY: ' "$work/$*.${tool%% *}") || { printf ' %s:unfinished' "${tool%% *}"; continue; }
    [[ $summary == *'SUMMARY: 0 '* ]] || printf ' %s' "${tool%% *}"
  done
}
for name in $("$work/defects"); do
  echo "$name:$(reporters "$name"); twin:$(reporters "$name" fixed)"
done
[ -z "${LOGS:-}" ] || (cd "$work" && tail -n +1 ./*check >"$LOGS")
