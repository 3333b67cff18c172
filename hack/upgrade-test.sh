#!/usr/bin/env bash
# Builds the last release from this repository's history, has it run a federation, and upgrades that to the present
# code: the hub first, and the agent later. With `--record FILE`, it also saves what the older build stored.
# CONVOY_OLDER_BIN names a directory that has the older programs already.
set -euo pipefail
cd "$(dirname "$0")/.."

# Format version 1.
release=921a074

CONVOY_KUBE_BIN=$(hack/tools.sh | tail -n 1)
export CONVOY_KUBE_BIN
target=${CARGO_TARGET_DIR:-$PWD/target}
older=${CONVOY_OLDER_BIN:-$target/$release/target/debug}
if [ -z "${CONVOY_OLDER_BIN:-}" ]; then
  mkdir -p "$target/$release"
  git archive "$release" | tar -x -C "$target/$release"
  (cd "$target/$release" && cargo build --locked --target-dir target)
fi

cargo build --locked --workspace --all-targets
"$target/debug/convoy-upgrade-test" "$older" "$@"
echo "All checks passed."
