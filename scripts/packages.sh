# shellcheck shell=bash
# The system's package manager, for the scripts beside this file. All output goes to standard error.

say() { echo "pgparity: $*" >&2; }
have() { command -v "$1" >/dev/null; }

manager() {
    local name
    for name in apt-get dnf brew; do
        if have "$name"; then
            echo "$name"
            return
        fi
    done
    echo none
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        say "there is no sudo here. Run this as root, then try again: $*"
        return 1
    fi
}

# Debian's server packages would create and start a cluster that nobody asked for.
# shellcheck disable=SC2016
APT_INSTALL='
    quiet=/etc/postgresql-common/createcluster.d/pgparity-install.conf
    mkdir -p "${quiet%/*}" && echo "create_main_cluster = false" >"$quiet"
    trap "rm -f $quiet" EXIT
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"'

install_packages() {
    say "installing $*"
    case $(manager) in
    apt-get)
        if [ "$(id -u)" != 0 ] && ! have sudo; then
            as_root apt-get install "$@"
        else
            as_root sh -c "$APT_INSTALL" sh "$@"
        fi
        ;;
    dnf) as_root dnf install -y "$@" ;;
    brew) brew install "$@" ;;
    esac >&2
}

# Prints the folder of each installed server, the default one first, as the sandbox finds them.
server_dirs() {
    local dir
    for dir in "${PGPARITY_PG_BIN:-}" "$(pg_config --bindir 2>/dev/null)" \
        "$(dirname "$(command -v initdb)")" \
        /usr/lib/postgresql/*/bin /usr/pgsql-*/bin {/opt/homebrew,/usr/local}/opt/postgresql@*/bin; do
        if [ -x "$dir/initdb" ]; then echo "$dir"; fi
    done
}

major_of() { "$1/initdb" --version | sed -E 's/[^0-9]*([0-9]+).*/\1/'; }
