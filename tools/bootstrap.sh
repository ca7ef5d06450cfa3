# Sourced by tools/demo and tools/check: gets a bare Debian 12 as far as running Python and compiling C++.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

missing=()
command -v g++ >/dev/null || missing+=(g++)
command -v git >/dev/null || missing+=(git)
python3 -c 'import ensurepip, pathlib, sysconfig; assert pathlib.Path(sysconfig.get_path("include"), "Python.h").exists()' \
  2>/dev/null || missing+=(python3-venv python3-dev ca-certificates)
if ((${#missing[@]})); then
  as_root=$( ((EUID == 0)) || echo sudo)
  echo "Installing ${missing[*]}"
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}"
fi
