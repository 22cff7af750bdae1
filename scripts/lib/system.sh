# shellcheck shell=bash
# Messages, and programs from the system's package manager. Source this file.

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }

as_root() {
  if [[ $EUID -eq 0 ]]; then
    "$@"
  elif have sudo; then
    sudo "$@"
  else
    die "there is no sudo; as root, run: $*"
  fi
}

package_manager() {
  local manager
  for manager in apt-get dnf apk pacman brew; do
    if have "$manager"; then
      echo "$manager"
      return
    fi
  done
}

# packages_for THING MANAGER prints the packages that provide it.
packages_for() {
  case "$1:$2" in
    cc:apt-get) echo gcc libc6-dev ;;
    cc:apk) echo gcc musl-dev ;;
    cc:*) echo gcc ;;
    postgresql:dnf) echo postgresql-server postgresql-contrib ;;
    postgresql:apk) echo postgresql postgresql-contrib ;;
    dpkg-deb:*) echo dpkg ;;
    shellcheck:dnf) echo ShellCheck ;;
    *) echo "$1" ;;
  esac
}

install_package() {
  local manager packages
  manager=$(package_manager)
  [[ -n $manager ]] || die "$1 is missing and no known package manager is here; install it and run this again"
  read -ra packages <<<"$(packages_for "$1" "$manager")"
  say "$1 is missing; installing ${packages[*]} with $manager"
  case $manager in
    apt-get)
      as_root apt-get update -qq &&
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${packages[@]}"
      ;;
    dnf) as_root dnf install -y "${packages[@]}" ;;
    apk) as_root apk add "${packages[@]}" ;;
    pacman) as_root pacman -S --needed --noconfirm "${packages[@]}" ;;
    brew) brew install "${packages[@]}" ;;
  esac >&2 || die "could not install ${packages[*]}"
}

# need PROGRAM installs it unless it is on the PATH.
need() {
  have "$1" || install_package "$1"
}

# need_go makes sure that the module can be compiled. PostgreSQL's parser is C, so that takes cgo.
need_go() {
  have go || die "Go is missing; install the version that go.mod names"
  have "${CC:-cc}" || have gcc || install_package cc
  export CGO_ENABLED=1
}

# build_summaryctl DIR exports SUMMARYCTL, building it in DIR unless it is already set.
build_summaryctl() {
  if [[ -z ${SUMMARYCTL:-} ]]; then
    need_go
    say "Building summaryctl (the first build takes a few minutes)"
    go build -ldflags=-w -o "$1/summaryctl" ./cmd/summaryctl
    SUMMARYCTL=$1/summaryctl
  fi
  export SUMMARYCTL
}
