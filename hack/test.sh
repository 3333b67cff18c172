#!/usr/bin/env bash
# Runs every check: formatting, linters, generated files, unit tests and the end-to-end tests.
# Arguments go to the test programs, for example the name of a test.
set -euo pipefail
cd "$(dirname "$0")/.."

step() { printf '\n== %s\n' "$1" >&2; }

if ! { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1; then
  rustup component add rustfmt clippy
fi

# The build needs none of the tools, so it runs while they are downloaded.
build_log=$(mktemp)
export RUSTC_WORKSPACE_WRAPPER=$PWD/hack/clippy.sh
cargo build --locked --workspace --all-targets --keep-going >"$build_log" 2>&1 &
build=$!
trap 'jobs -pr | xargs -r kill; rm "$build_log"' EXIT

step "Tools"
CONVOY_KUBE_BIN=$(hack/tools.sh | tail -n 1)
export CONVOY_KUBE_BIN PATH="$CONVOY_KUBE_BIN:$PATH"

PATH=$PATH:$PWD/.tools/bin
if ! command -v selene >/dev/null; then
  env -u RUSTC_WORKSPACE_WRAPPER cargo install --locked --no-default-features --root .tools selene@0.29.0
fi

hack/packages.sh
hack/prometheus.sh >/dev/null

step "Formatting and linters"
cargo fmt --all --check
shellcheck hack/*.sh .ci/run
selene pkg
(cd pkg/ctl/console && npm ci --no-audit --no-fund --silent && npm run --silent check)
helm lint --strict charts/*/
# Only conda-forge's set of tools has it.
if command -v actionlint >/dev/null; then actionlint; else echo "actionlint is missing, so the workflow is not checked" >&2; fi

step "The build, with clippy"
wait "$build" || { cat "$build_log" >&2 && exit 1; }
tail -n 1 "$build_log" >&2

step "Generated files"
hack/generate.sh --check

step "Layers"
cargo test --locked --workspace --test layers

step "Unit tests"
hack/tools-test.sh
status=0
cargo test --locked --workspace --no-fail-fast --lib --bins -- "$@" || status=$?

step "End-to-end tests"
# Each test gets a thread, and the harness says whose turn it is. Otherwise those that wait would take up the threads.
cargo test --locked --workspace --test e2e -- --test-threads=512 "$@" | grep --line-buffered -v 'has been running for over' || status=$?
exit "$status"
