#!/usr/bin/env bash
# Builds Convoy, starts a federation in .local/ of this checkout, and spreads the sample application over it.
# Arguments go to `convoyctl local up`.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v cargo >/dev/null; then
  echo "local-up.sh: cargo is not on PATH; install Rust first" >&2
  exit 1
fi
CONVOY_KUBE_BIN=$(hack/tools.sh | tail -n 1)
export CONVOY_KUBE_BIN

cargo build --profile quick --locked
convoyctl=$(cd "${CARGO_TARGET_DIR:-target}/quick" && pwd)/convoyctl
dir=$PWD/.local
"$convoyctl" local up --dir "$dir" --sample "$@"

cat <<USAGE

To use it:
  export PATH=$(printf %q "${convoyctl%/*}:$CONVOY_KUBE_BIN"):\$PATH KUBECONFIG=$(printf %q "$dir/hub.kubeconfig")
  kubectl get clusters
  kubectl scale deployment hello --replicas 12
  kubectl get pods --kubeconfig $(printf %q "$dir/member1.kubeconfig")

To stop it (add --purge to delete its data):
  $(printf '%q local down --dir %q' "$convoyctl" "$dir")
USAGE
