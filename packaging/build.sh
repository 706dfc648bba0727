#!/usr/bin/env bash
# Packs a pgparity binary as a tarball and, where dpkg is at hand, a .deb.
#   packaging/build.sh BINARY OUTPUT_DIR
set -euo pipefail
umask 022

binary=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "$0")/.."

version=$("$binary" --version | cut -d' ' -f2)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# The tarball's folder is a prefix, such as /usr/local.
name=pgparity-$version-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
prefix=$stage/$name
share=$prefix/share
mkdir -p "$prefix"/{bin,lib/systemd/system,lib/sysusers.d} "$share"/{man/man1,doc/pgparity} \
    "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
install -m 755 "$binary" "$prefix/bin/pgparity"
install -m 644 packaging/pgparity.service "$prefix/lib/systemd/system/"
install -m 644 packaging/sysusers.conf "$prefix/lib/sysusers.d/pgparity.conf"
"$binary" generate man "$share/man/man1" >/dev/null
"$binary" generate completions bash >"$share/bash-completion/completions/pgparity"
"$binary" generate completions zsh >"$share/zsh/site-functions/_pgparity"
"$binary" generate completions fish >"$share/fish/vendor_completions.d/pgparity.fish"
cp -R ./*.md LICENSE docs "$share/doc/pgparity/"
packaging/notices.sh >"$share/doc/pgparity/THIRD-PARTY-LICENSES"
chmod -R u=rwX,go=rX "$prefix"
tar -C "$stage" --no-xattrs -czf "$out/$name.tar.gz" "$name"
echo "$out/$name.tar.gz"

command -v dpkg-deb >/dev/null || exit 0

root=$stage/deb
mkdir -p "$root/DEBIAN" "$stage/debian"
mv "$prefix" "$root/usr"
mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
mv "$root"/usr/share/doc/pgparity/{LICENSE,copyright}
gzip -9n "$root"/usr/share/man/man1/*
install -m 755 packaging/deb/{postinst,prerm} "$root/DEBIAN/"

# dpkg-shlibdeps works only in a folder that looks like a source package.
touch "$stage/debian/control"
libraries=$(cd "$stage" && dpkg-shlibdeps -O "$root/usr/bin/pgparity" 2>/dev/null)
architecture=$(dpkg --print-architecture)
cat - packaging/deb/control >"$root/DEBIAN/control" <<END
Package: pgparity
Version: $version
Architecture: $architecture
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: ${libraries#shlibs:Depends=}, passwd
END
dpkg-deb --root-owner-group --build "$root" "$out/pgparity_${version}_$architecture.deb" >/dev/null
echo "$out/pgparity_${version}_$architecture.deb"
