#!/usr/bin/env bash
# rootfs.sh DIR PROGRAM...: lays out an image's files: the programs, their libraries, and the public authorities.
set -euo pipefail

root=$1
shift
mkdir -p "$root"/{usr/local/bin,etc/ssl/certs}
install -m 755 "$@" "$root/usr/local/bin"
# ldd fails for a static program, and names no loader for one that needs nothing else. The shell's list has it.
{ ldd "$@" /bin/sh 2>/dev/null || true; } | awk '{ for (i = 1; i <= NF; i++) if ($i ~ /^\/.*[^:]$/) print $i }' | sort -u |
  while read -r library; do install -D "$library" "$root$library"; done
install -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs"
echo 'convoy:x:65532:65532::/:/nonexistent' >"$root/etc/passwd"
chmod -R a+rX "$root"
