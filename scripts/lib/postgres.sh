# shellcheck shell=bash
# Finds or installs PostgreSQL, and runs a throw-away server. Source this file.

# shellcheck source=scripts/lib/system.sh
source "$(dirname "${BASH_SOURCE[0]}")/system.sh"

readonly oldest_postgres=15

# Under root the server runs as nobody, who cannot enter root's home.
postgres_cache() {
  if [[ $EUID -eq 0 ]]; then
    echo /var/cache/summaryctl
  else
    echo "${XDG_CACHE_HOME:-$HOME/.cache}/summaryctl"
  fi
}

# suits DIR [VERSION] succeeds if DIR holds a server of that major version, or else of any supported one.
suits() {
  local banner
  [[ -x $1/initdb ]] && banner=$("$1/postgres" --version 2>/dev/null) || return 1
  [[ $banner =~ \)\ ([0-9]+) ]] || return 1
  if [[ -n ${2:-} ]]; then
    [[ ${BASH_REMATCH[1]} -eq $2 ]]
  else
    [[ ${BASH_REMATCH[1]} -ge $oldest_postgres ]]
  fi
}

# find_postgres [VERSION] prints the directory of a suitable server's programs.
find_postgres() {
  local dir candidates=("${PG_BINDIR:-}")
  if have pg_config; then candidates+=("$(pg_config --bindir 2>/dev/null)"); fi
  if have initdb; then candidates+=("$(dirname "$(readlink -f "$(command -v initdb)")")"); fi
  candidates+=(/usr/lib/postgresql/*/bin /usr/pgsql-*/bin /usr/libexec/postgresql*
    /opt/homebrew/opt/postgresql*/bin /usr/local/opt/postgresql*/bin "$(postgres_cache)"/postgresql-*/bin)
  for dir in "${candidates[@]}"; do
    if [[ -n $dir ]] && suits "$dir" "${1:-}"; then
      echo "$dir"
      return
    fi
  done
  return 1
}

install_postgres() {
  local version=${1:-} prefix
  if [[ -z $version ]]; then
    install_package postgresql
  elif have apt-cache && apt-cache show "postgresql-$version" 2>/dev/null | grep '^Filename:' >/dev/null; then
    install_package "postgresql-$version"
  else
    have micromamba || die "this system has no PostgreSQL $version; install micromamba, or set PG_BINDIR to its programs"
    prefix=$(postgres_cache)/postgresql-$version
    say "PostgreSQL $version is missing; installing it from conda-forge into $prefix"
    micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "postgresql=$version" >&2 ||
      die "could not install PostgreSQL $version"
  fi
}

# need_postgres [VERSION] exports PG_BINDIR, installing a server if none suits.
need_postgres() {
  local version=${1:-} found
  if [[ -n ${PG_BINDIR:-} && -z $version ]] && ! suits "$PG_BINDIR"; then
    die "PG_BINDIR is $PG_BINDIR, which holds no PostgreSQL $oldest_postgres or later"
  fi
  if [[ -n $version && $version -lt $oldest_postgres ]]; then
    die "summaryctl needs PostgreSQL $oldest_postgres or later"
  fi
  if ! found=$(find_postgres "$version"); then
    install_postgres "$version"
    found=$(find_postgres "$version") ||
      die "found no PostgreSQL ${version:-$oldest_postgres or later}; set PG_BINDIR to its programs"
  fi
  export PG_BINDIR=$found
  say "Using $("$PG_BINDIR/postgres" --version) from $PG_BINDIR"
}

# as_server DIR PROGRAM [ARG...] runs one of the server's programs in DIR. PostgreSQL refuses to run as root.
as_server() (
  cd "$1" || exit
  shift
  if [[ $EUID -ne 0 ]]; then
    "$PG_BINDIR/$1" "${@:2}"
  elif have runuser; then
    runuser -u nobody -- "$PG_BINDIR/$1" "${@:2}"
  else
    su -s /bin/sh nobody -c "$(printf '%q ' "$PG_BINDIR/$1" "${@:2}")"
  fi
)

# start_postgres DIR [OPTION...] creates a cluster in DIR, starts it on a free loopback port, and prints the port.
start_postgres() {
  local dir=$1 port
  shift
  if [[ $EUID -eq 0 ]]; then chown nobody "$dir"; fi
  as_server "$dir" initdb -D data -A trust -U postgres -E UTF8 --no-locale --no-sync >/dev/null || die "initdb failed"
  for _ in 1 2 3 4 5; do
    port=$((20000 + RANDOM % 10000))
    if as_server "$dir" pg_ctl -D data -l log -w -o "-p $port -h 127.0.0.1 -k '' -c fsync=off $*" start >/dev/null 2>&1; then
      echo "$port"
      return
    fi
  done
  die "PostgreSQL did not start: $(tail -n 5 "$dir/log")"
}

# stop_postgres DIR stops the server that start_postgres started there, if it is up.
stop_postgres() {
  if [[ -f $1/data/postmaster.pid ]]; then
    as_server "$1" pg_ctl -D data -m immediate -w stop >/dev/null
  fi
}
