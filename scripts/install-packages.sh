#!/bin/bash
# Installs those of the given Debian packages that are missing.
set -euo pipefail

if ! command -v apt-get >/dev/null; then
  echo "There is no apt here, so these are assumed to be present: $*"
  exit
fi

missing=()
for package in "$@"; do
  status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
  [[ $status == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing with apt: ${missing[*]}"
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "error: that needs root or sudo; install them and run make again" >&2
    exit 1
  fi
  apt=(sudo "${apt[@]}")
fi
# One unreachable source should not stop an install that does not need it.
"${apt[@]}" update || echo "warning: apt-get update failed; trying to install anyway" >&2
"${apt[@]}" install -y --no-install-recommends "${missing[@]}"
