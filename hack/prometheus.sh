#!/usr/bin/env bash
# Prints a directory that has prometheus and promtool: theirs on PATH, or else one with Debian's package unpacked.
# It needs no root, and installs nothing on the machine.
set -euo pipefail

if promtool=$(command -v promtool) && [[ -x ${promtool%/*}/prometheus ]]; then
  echo "${promtool%/*}"
  exit
fi
root=${XDG_CACHE_HOME:-$HOME/.cache}/convoy/prometheus
if [[ ! -d $root ]]; then
  command -v apt-get >/dev/null || { echo "put prometheus and promtool on PATH" >&2 && exit 1; }
  mkdir -p "${root%/*}"
  staging=$(mktemp -d "$root.XXXXXX")
  trap 'rm -rf "$staging"' EXIT
  cd "$staging"
  mkdir -p lists/partial
  apt=(apt-get -qq -o "Dir::State::Lists=$staging/lists" -o "Dir::Cache=$staging" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update >&2
  "${apt[@]}" download prometheus >&2
  # Newer releases have it in a package of its own.
  "${apt[@]}" download promtool 2>/dev/null || true
  for package in ./*.deb; do dpkg --extract "$package" unpacked; done
  mv --no-target-directory unpacked "$root" 2>/dev/null || [[ -d $root ]]
fi
echo "$root/usr/bin"
