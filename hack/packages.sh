#!/usr/bin/env bash
# Makes sure of the system's packages that the tests and linters need: Chromium, its driver, npm and rsync.
# What is missing is installed with apt, through sudo unless this runs as root.
set -euo pipefail

missing=()
command -v chromedriver >/dev/null || missing+=(chromium chromium-driver fonts-dejavu-core)
command -v npm >/dev/null || missing+=(npm)
command -v rsync >/dev/null || missing+=(rsync)
((${#missing[@]})) || exit 0

command -v apt-get >/dev/null || { echo "install these, and put them on PATH: ${missing[*]}" >&2 && exit 1; }
echo "installing with apt: ${missing[*]}" >&2
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
((EUID == 0)) || apt=(sudo "${apt[@]}")
"${apt[@]}" update
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
