#!/usr/bin/env bash
# Prints the folder of a PostgreSQL server of the major version named, installing it if need be.
set -euo pipefail
# shellcheck source=scripts/packages.sh
. "$(dirname "$0")/packages.sh"

# Root's servers run as another user, who cannot read root's home.
if [ "$(id -u)" = 0 ]; then
    home=/opt/pgparity
else
    home=${XDG_CACHE_HOME:-$HOME/.cache}/pgparity
fi

installed() {
    local dir
    for dir in $(server_dirs) "$home/postgresql-$1/bin"; do
        if [ -x "$dir/initdb" ] && [ "$(major_of "$dir")" = "$1" ]; then
            echo "$dir"
            return
        fi
    done
    return 1
}

install() {
    local conda
    for conda in micromamba mamba conda; do
        if have "$conda"; then
            say "installing PostgreSQL $1 from conda-forge in $home"
            "$conda" create --quiet --yes --prefix "$home/postgresql-$1" \
                --override-channels --channel conda-forge "postgresql=$1" >&2 && return
        fi
    done
    case $(manager) in
    apt-get) apt-cache show "postgresql-$1" >/dev/null 2>&1 && install_packages "postgresql-$1" ;;
    dnf) install_packages "postgresql$1-server" "postgresql$1-contrib" ;;
    brew) install_packages "postgresql@$1" ;;
    *) return 1 ;;
    esac
}

if installed "$1" || { install "$1" && installed "$1"; }; then exit; fi
say "found no package of PostgreSQL $1. Install micromamba, or add the PostgreSQL project's package repository"
exit 1
