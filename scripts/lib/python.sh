# shellcheck shell=bash
# Installs Python packages apart from the system's. Source this file.

# shellcheck source=scripts/lib/system.sh
source "$(dirname "${BASH_SOURCE[0]}")/system.sh"

# need_python NAME REQUIREMENT... puts on the PATH a cached virtual environment that has these packages.
need_python() {
  local name=$1 venv=${XDG_CACHE_HOME:-$HOME/.cache}/summaryctl/python-$1
  shift
  if [[ $(cat "$venv/requirements" 2>/dev/null) != "$*" ]]; then
    need python3
    python3 -c 'import ensurepip' 2>/dev/null || install_package python3-venv
    say "Installing $* with pip into $venv"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet "$@" >&2 || die "could not install the Python packages for $name"
    echo "$*" >"$venv/requirements"
  fi
  PATH=$venv/bin:$PATH
}
