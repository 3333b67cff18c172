#!/usr/bin/env bash
# image.sh NAME:TAG DIR ARCHIVE [CONFIG]: makes a directory into an image, for `ctr images import` or `docker load`.
# It needs no container engine. Without CONFIG, which is JSON, the image is set up as the Dockerfile's last stage says.
set -euo pipefail

name=$1 root=$2 archive=$3
instruction() { sed -n "s/^$1 //p" "$(dirname "$0")/../Dockerfile"; }
config=${4:-$(jq -n --arg user "$(instruction USER)" --arg env "$(instruction ENV)" --argjson command "$(instruction CMD)" \
  '{User: $user, Env: [$env], Cmd: $command}')}

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
tar -C "$root" --owner 0 --group 0 -cf "$work/layer.tar" .
jq -n --arg layer "sha256:$(sha256sum <"$work/layer.tar" | cut -d ' ' -f 1)" --argjson config "$config" \
  --arg machine "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')" \
  '{architecture: $machine, os: "linux", rootfs: {type: "layers", diff_ids: [$layer]}, config: $config}' >"$work/config.json"
jq -n --arg name "$name" '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' >"$work/manifest.json"
tar -C "$work" -cf "$archive" manifest.json config.json layer.tar
