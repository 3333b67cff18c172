#!/usr/bin/env bash
# Makes etcd, the Kubernetes programs, helm and shellcheck available. The last line of output is their directory.
# With --federation it gets only what a local federation runs; convoyctl has a copy of this script for that.
#
#   CONVOY_KUBE_BIN    a directory that has them already; it is checked, and never changed
#   CONVOY_TOOLS_FROM  "conda" or "releases"; by default conda-forge, where micromamba is installed
#   CONVOY_KUBERNETES_VERSION   another version, such as 1.30.3
#   CONVOY_KUBERNETES_URL, CONVOY_ETCD_URL, CONVOY_HELM_URL, CONVOY_SHELLCHECK_URL   mirrors of the releases
set -euo pipefail

kubernetes_version=1.34.3
[[ -z ${CONVOY_KUBERNETES_VERSION-} ]] || kubernetes_version=$CONVOY_KUBERNETES_VERSION
etcd_version=3.6.5
helm_version=4.0.0
shellcheck_version=0.11.0
# The linter for Lua. Without conda-forge, hack/test.sh builds it.
selene_version=0.29.0
# The makers of ShellCheck publish no checksum file, so its sums are pinned here.
shellcheck_sha256_x86_64=b7af85e41cc99489dcc21d66c6d5f3685138f06d34651e6d34b42ec6d54fe6f6
shellcheck_sha256_aarch64=68a8133197a50beb8803f8d42f9908d1af1c5540d4bb05fdfca8c1fa47decefc

kubernetes_url=${CONVOY_KUBERNETES_URL:-https://dl.k8s.io/release}
etcd_url=${CONVOY_ETCD_URL:-https://github.com/etcd-io/etcd/releases/download}
helm_url=${CONVOY_HELM_URL:-https://get.helm.sh}
shellcheck_url=${CONVOY_SHELLCHECK_URL:-https://github.com/koalaman/shellcheck/releases/download}

kubernetes_programs=(kube-apiserver kube-controller-manager kube-scheduler kubectl)
required=(etcd "${kubernetes_programs[@]}")
packages=("kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" etcd)
extent=${1:---all}
if [[ $extent != --federation ]]; then
  required+=(helm)
  packages+=(kubernetes-helm shellcheck "selene=$selene_version" actionlint)
fi

say() { echo "tools.sh: $*" >&2; }
die() { say "$*" && exit 1; }

# Prints the required programs that a directory lacks.
missing_from() {
  local program absent=()
  for program in "${required[@]}"; do
    [[ -f $1/$program && -x $1/$program ]] || absent+=("$program")
  done
  echo "${absent[*]-}"
}

fetch() {
  curl --fail --silent --show-error --location --retry 3 --connect-timeout 20 --speed-limit 1000 --speed-time 60 "$@"
}

# published_sum URL [NAME]: the sum on the line for NAME, or on the first line, of a checksum file.
published_sum() {
  local text sum name
  text=$(fetch "$1") || die "cannot download $1"
  while read -r sum name; do
    if [[ -z ${2-} || ${name#\*} == "$2" ]]; then
      echo "$sum"
      return
    fi
  done <<<"$text"
  die "$1 has no checksum for $2"
}

# download URL SHA256 FILE
download() {
  say "downloading $1"
  local meter=--no-progress-meter
  [[ ! -t 2 ]] || meter=--progress-bar
  fetch --no-silent "$meter" --output "$3" "$1" || { say "cannot download $1" && return 1; }
  [[ $(sha256sum <"$3") == "$2 "* ]] || { say "wrong checksum for $1" && return 1; }
}

# unpack URL SHA256 MEMBER: puts one program from a folder of an archive into the staging directory.
unpack() {
  download "$1" "$2" "$staging/archive" &&
    tar -xzf "$staging/archive" -C "$staging/bin" --no-same-owner --strip-components=1 "$3" &&
    rm "$staging/archive"
}

from_releases() {
  local machine arch program url sum name pinned
  case "$(uname -s) $(uname -m)" in
    "Linux x86_64") machine=x86_64 arch=amd64 pinned=$shellcheck_sha256_x86_64 ;;
    "Linux aarch64" | "Linux arm64") machine=aarch64 arch=arm64 pinned=$shellcheck_sha256_aarch64 ;;
    *) die "releases are fetched for Linux on amd64 and arm64 only; put ${required[*]} in one directory, and set CONVOY_KUBE_BIN to it" ;;
  esac
  for program in curl tar gzip sha256sum; do
    command -v "$program" >/dev/null || die "install $program, or set CONVOY_KUBE_BIN to a directory with ${required[*]}"
  done
  mkdir "$staging/bin"

  for program in "${kubernetes_programs[@]}"; do
    url=$kubernetes_url/v$kubernetes_version/bin/linux/$arch/$program
    sum=$(published_sum "$url.sha256")
    download "$url" "$sum" "$staging/bin/$program"
    chmod +x "$staging/bin/$program"
  done

  name=etcd-v$etcd_version-linux-$arch
  sum=$(published_sum "$etcd_url/v$etcd_version/SHA256SUMS" "$name.tar.gz")
  unpack "$etcd_url/v$etcd_version/$name.tar.gz" "$sum" "$name/etcd"
  [[ $extent != --federation ]] || return 0

  url=$helm_url/helm-v$helm_version-linux-$arch.tar.gz
  sum=$(published_sum "$url.sha256sum")
  unpack "$url" "$sum" "linux-$arch/helm"

  # Only the linter needs it, so a federation can start without it.
  name=shellcheck-v$shellcheck_version
  unpack "$shellcheck_url/v$shellcheck_version/$name.linux.$machine.tar.gz" "$pinned" "$name/shellcheck" ||
    say "going on without shellcheck; hack/test.sh needs it, so install it on PATH"
  rm -f "$staging/archive"
}

from_conda() {
  say "installing from conda-forge: ${packages[*]}"
  [[ -t 2 ]] || packages+=(--quiet)
  micromamba create --yes --prefix "$staging/env" --override-channels --channel conda-forge "${packages[@]}" >&2 ||
    die "micromamba failed; CONVOY_TOOLS_FROM=releases downloads from the makers instead"
  ln -s env/bin "$staging/bin"
}

if [[ -n ${CONVOY_KUBE_BIN-} ]]; then
  missing=$(missing_from "$CONVOY_KUBE_BIN")
  [[ -z $missing ]] || die "CONVOY_KUBE_BIN ($CONVOY_KUBE_BIN) lacks $missing; add them, or unset it to have them fetched"
  CDPATH='' cd "$CONVOY_KUBE_BIN" && pwd
  exit
fi

# convoyctl looks in the same place. `bin` is a link that is made only when its target is complete.
root=${XDG_CACHE_HOME:-$HOME/.cache}/convoy/tools
versions="$kubernetes_version $etcd_version $helm_version $shellcheck_version $selene_version"
if [[ -n $(missing_from "$root/bin") || $(cat "$root/bin/.versions" 2>/dev/null) != "$versions" ]]; then
  source=${CONVOY_TOOLS_FROM:-$(command -v micromamba >/dev/null && echo conda || echo releases)}
  [[ $source == conda || $source == releases ]] || die "CONVOY_TOOLS_FROM is \"$source\"; use conda or releases"
  mkdir -p "$root"
  staging=$(mktemp -d "$root/set.XXXXXX")
  trap 'rm -rf "$staging"' EXIT
  "from_$source"
  missing=$(missing_from "$staging/bin")
  [[ -z $missing ]] || die "what was fetched lacks $missing"
  echo "$versions" >"$staging/bin/.versions"
  ln -sfn "${staging##*/}/bin" "$root/bin"
  trap - EXIT
fi
echo "$root/bin"
