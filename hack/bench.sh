#!/usr/bin/env bash
# Measures a release build, and prints tables. Arguments choose the parts; --help lists them.
set -euo pipefail
cd "$(dirname "$0")/.."

CONVOY_KUBE_BIN=$(hack/tools.sh | tail -n 1)
export CONVOY_KUBE_BIN
cargo build --release --locked --workspace --bins

# Each simulated cluster takes two sockets in the hub, and two in the benchmark.
ulimit -n "$(ulimit -Hn)"
exec "${CARGO_TARGET_DIR:-target}/release/convoy-bench" "$@"
