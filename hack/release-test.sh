#!/usr/bin/env bash
# Installs the last commit with `cargo install`, and from a release archive. Each copy then runs the sample from an
# empty directory, for a user who has no Kubernetes programs. An argument names a directory to keep the programs in.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d -t convoy-release.XXXXXX)
trap 'rm -rf "$work"' EXIT
installed=${1:-$work/installed}
cargo install --locked --root "$installed" --target-dir "$work/target" --git "file://$PWD" convoy convoyctl
mkdir "$work/unpacked"
tar -xzf "$(CONVOY_BIN=$installed/bin hack/release.sh "$work/dist")" -C "$work/unpacked" --strip-components=1

unset CONVOY_KUBE_BIN
for bin in "$installed/bin" "$work/unpacked"; do
  (
    cd "$(mktemp -d "$work/empty.XXXXXX")"
    export XDG_CACHE_HOME=$PWD/cache XDG_STATE_HOME=$PWD/state
    trap '"$bin/convoyctl" local down --purge' EXIT
    "$bin/convoyctl" local up --sample
    [[ -x cache/convoy/tools/bin/kube-apiserver ]] || { echo "the programs were not fetched; take them off PATH" >&2 && exit 1; }
    "$bin/convoyctl" --kubeconfig state/convoy/local/hub.kubeconfig why deployment/hello
  )
done
echo "All checks passed."
