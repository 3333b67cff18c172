#!/usr/bin/env bash
# Tests the download path of tools.sh against made-up releases in a temporary directory. Needs no network.
set -euo pipefail

tools=$(cd "$(dirname "$0")" && pwd)/tools.sh
if [[ $(uname -s) != Linux ]]; then
  echo "tools.sh downloads on Linux only; nothing to test"
  exit
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

unset CONVOY_KUBE_BIN
export CONVOY_TOOLS_FROM=releases XDG_CACHE_HOME=$work/cache
mirror=$work/mirror bin=$work/cache/convoy/tools/bin
export CONVOY_KUBERNETES_URL=file://$mirror/kubernetes CONVOY_ETCD_URL=file://$mirror/etcd
export CONVOY_HELM_URL=file://$mirror/helm CONVOY_SHELLCHECK_URL=file://$mirror/shellcheck

fail() {
  echo "FAILED: $*" >&2
  cat "$work/log" >&2
  exit 1
}

version_of() {
  local name value
  while IFS='=' read -r name value; do
    [[ $name != "$1_version" ]] || echo "v$value"
  done <"$tools"
}

# program FILE: a program that prints its own name.
program() {
  mkdir -p "${1%/*}"
  printf '#!/bin/sh\necho %s\n' "${1##*/}" >"$1"
  chmod +x "$1"
}

# archive FILE MEMBER
archive() {
  program "$work/contents/$2"
  mkdir -p "${1%/*}"
  tar -czf "$1" -C "$work/contents" "$2"
}

# Lays the files out as their makers do, and empties the cache.
publish() {
  local machine=x86_64 arch=amd64 name
  [[ $(uname -m) == x86_64 ]] || machine=aarch64 arch=arm64
  rm -rf "$mirror" "$work/cache"

  kubernetes=$mirror/kubernetes/$(version_of kubernetes)/bin/linux/$arch
  for name in kube-apiserver kube-controller-manager kube-scheduler kubectl; do
    program "$kubernetes/$name"
    sha256sum <"$kubernetes/$name" | head -c 64 >"$kubernetes/$name.sha256"
  done

  name=etcd-$(version_of etcd)-linux-$arch
  etcd=$mirror/etcd/$(version_of etcd)/$name.tar.gz
  archive "$etcd" "$name/etcd"
  (cd "${etcd%/*}" && echo other >another.zip && sha256sum another.zip "$name.tar.gz" >SHA256SUMS)

  helm=$mirror/helm/helm-$(version_of helm)-linux-$arch.tar.gz
  archive "$helm" "linux-$arch/helm"
  (cd "${helm%/*}" && sha256sum "${helm##*/}" >"$helm.sha256sum")

  name=shellcheck-$(version_of shellcheck)
  archive "$mirror/shellcheck/$(version_of shellcheck)/$name.linux.$machine.tar.gz" "$name/shellcheck"
}

# refuses MESSAGE: tools.sh fails with this message, and leaves nothing in the cache.
refuses() {
  ! "$tools" >"$work/log" 2>&1 || fail "succeeded, but should have said: $1"
  [[ $(<"$work/log") == *"$1"* ]] || fail "did not say: $1"
  [[ -z $(ls -A "${bin%/*}" 2>/dev/null) ]] || fail "left files behind after: $1"
}

publish
[[ $("$tools" 2>"$work/log") == "$bin" ]] || fail "did not print the directory"
for name in etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm; do
  [[ $("$bin/$name") == "$name" ]] || fail "did not install $name"
done
[[ ! -e $bin/shellcheck ]] || fail "installed a shellcheck that does not have the pinned checksum"

rm -r "$mirror"
[[ $("$tools" 2>"$work/log") == "$bin" && ! -s $work/log ]] || fail "fetched again what it had"
[[ $(CONVOY_KUBE_BIN=$bin XDG_CACHE_HOME=$work/unused "$tools" 2>"$work/log") == "$bin" ]] || fail "ignored CONVOY_KUBE_BIN"

publish
for file in "$kubernetes/kubectl" "$etcd" "$helm"; do
  publish
  echo tampered >>"$file"
  refuses "wrong checksum for file://$file"
done

publish
rm -r "$mirror/helm"
[[ $("$tools" --federation 2>"$work/log") == "$bin" && -x $bin/etcd ]] || fail "needed helm for a federation"

publish
rm "$helm.sha256sum"
refuses "cannot download file://$helm.sha256sum"
CONVOY_KUBE_BIN=$kubernetes refuses "lacks etcd helm"

echo "tools.sh: all tests passed"
