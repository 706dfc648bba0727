#!/usr/bin/env bash
# Installs what is missing from the named groups, through apt, dnf or brew:
#   build   OpenSSL's headers and pkg-config, for the bundled libpq
#   server  PostgreSQL's server programs
#   test    pglogical, PgBouncer, Chromium, jq and script(1)
#   curl    a client for the API
#   locale  the C library's English locale, for builds of PostgreSQL without ICU
#   lint    ShellCheck, and npm for the checks of the web pages
#   package dpkg's tools, on Debian and its relatives
#   python  a Python that can make virtual environments, for the benchmark's peer
set -euo pipefail
# shellcheck source=scripts/packages.sh
. "$(dirname "$0")/packages.sh"
PATH=$PATH:/usr/sbin

missing=()

# Notes one thing's packages, given as they are named by apt, dnf and brew; "-" is none.
want() {
    local what=$1 names=-
    case $(manager) in
    apt-get) names=$2 ;;
    dnf) names=$3 ;;
    brew) names=$4 ;;
    esac
    if [ "$names" = - ]; then
        say "$what is missing, and has no package here; whatever needs it will fail until it is installed"
    else
        read -ra names <<<"$names"
        missing+=("${names[@]}")
    fi
}

has_pglogical() {
    local dir
    for dir in $(server_dirs); do
        if [ -f "$("$dir/pg_config" --sharedir 2>/dev/null)/extension/pglogical.control" ]; then return; fi
    done
    return 1
}

has_english() { locale -a | grep -i '^en_US.utf-\?8$' >/dev/null; }

for group in "$@"; do
    case $group in
    build)
        have pkg-config || want pkg-config pkg-config pkgconf-pkg-config pkgconf
        pkg-config --exists openssl 2>/dev/null || want OpenSSL libssl-dev openssl-devel openssl@3
        ;;
    server)
        [ -n "$(server_dirs)" ] ||
            want PostgreSQL postgresql "postgresql-server postgresql-contrib" postgresql@18
        ;;
    test)
        have script || want script bsdutils util-linux-script -
        have jq || want jq jq jq jq
        have pgbouncer || want PgBouncer pgbouncer pgbouncer pgbouncer
        have chromium || have chromium-browser || want Chromium "chromium chromium-sandbox" chromium chromium
        have chromedriver || want ChromeDriver chromium-driver chromedriver chromedriver
        ;;
    lint)
        have shellcheck || want ShellCheck shellcheck ShellCheck shellcheck
        have npm || want npm npm npm node
        ;;
    curl) have curl || want curl curl curl curl ;;
    locale) has_english || want "an English locale" locales glibc-langpack-en - ;;
    package) ! have dpkg-deb || have dpkg-shlibdeps || want dpkg-shlibdeps dpkg-dev - - ;;
    python) python3 -c 'import ensurepip' 2>/dev/null || want Python python3-venv python3 python ;;
    *)
        say "unknown group: $group"
        exit 2
        ;;
    esac
done
if [ ${#missing[@]} != 0 ]; then install_packages "${missing[@]}"; fi

if [[ " $* " = *" locale "* ]] && ! has_english; then
    as_root localedef -i en_US -f UTF-8 en_US.UTF-8
fi

# pglogical's package is named after the server's version, which is known only now.
if [[ " $* " = *" test "* ]] && ! has_pglogical; then
    missing=()
    system=$(PGPARITY_PG_BIN='' server_dirs | sed -n 1p)
    want pglogical "postgresql-$(major_of "$system")-pglogical" - -
    if [ ${#missing[@]} != 0 ]; then install_packages "${missing[@]}"; fi
fi
