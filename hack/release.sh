#!/usr/bin/env bash
# Writes this machine's release archive and its checksum into a directory, by default dist, and prints its path.
# CONVOY_BIN names a directory with convoy and convoyctl; without it they are built.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ -n ${CONVOY_BIN-} ]] || cargo build --locked --release
bin=${CONVOY_BIN:-${CARGO_TARGET_DIR:-target}/release} out=${1:-dist}
platform=$(uname -sm | tr '[:upper:] ' '[:lower:]-' | sed 's/x86_64/amd64/; s/aarch64/arm64/')
name=$("$bin/convoy" --version | tr ' ' -)-$platform

mkdir -p "$out/$name"
cp "$bin/convoy" "$bin/convoyctl" LICENSE "$out/$name"
ln -sf convoyctl "$out/$name/kubectl-convoy"
cd "$out"
tar -czf "$name.tar.gz" "$name"
rm -r "$name"
shasum -a 256 "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
