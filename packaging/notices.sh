#!/usr/bin/env bash
# Prints the licence texts of the libraries that are linked into the binary.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo tree --locked -p pgparity --edges normal,no-proc-macro --prefix none --format '{p} {l}' |
    grep -v '^pgparity' | sed 's/ (\*)$//' | sort -u |
    while read -r crate version licence; do
        printf '==== %s %s (%s)\n\n' "$crate" "$version" "$licence"
        find "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate-${version#v}" -maxdepth 2 -type f \
            \( -iname 'licen[sc]e*' -o -iname 'copyright*' -o -iname 'notice*' \) -exec cat {} +
        echo
    done
