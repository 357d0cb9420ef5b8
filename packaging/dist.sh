#!/bin/sh
# Builds the release files into dist/. VERSION and TARGETS override the defaults.
set -eu
umask 022
cd "$(dirname "$0")/.."

fail() {
	echo "dist: $*" >&2
	exit 1
}

# The nearest v* tag, or the commit's time and hash. Either sorts correctly as a Debian version.
describe() {
	git rev-parse HEAD >/dev/null 2>&1 || fail "this is not a git checkout: set VERSION"
	git describe --tags --match 'v[0-9]*' 2>/dev/null ||
		TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format='0.0.0+%cd.%h'
}

# A static binary carries its dependencies, so their licences go with it.
licences() {
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/pgsluice | sort -u |
		while read -r module dir; do
			for file in "$dir"/LICEN[SC]E* "$dir"/COPYING* "$dir"/NOTICE*; do
				[ ! -f "$file" ] || { printf '\n==== %s\n\n' "$module" && cat "$file"; }
			done
		done
	[ ! -f "$(go env GOROOT)/LICENSE" ] || { printf '\n==== Go\n\n' && cat "$(go env GOROOT)/LICENSE"; }
}

add_documents() {
	mkdir -p "$1"
	for document in README.md CHANGELOG.md LICENSE* docs; do
		[ ! -e "$document" ] || cp -R "$document" "$1"
	done
	licences >"$1/THIRD_PARTY_LICENCES"
}

build_deb() {
	root=$work/deb-$GOARCH
	mkdir -p "$root/DEBIAN" "$root/usr/bin" "$root/lib/systemd/system" "$root/etc/default"
	cp "$1" "$root/usr/bin"
	cp packaging/pgsluice.service "$root/lib/systemd/system"
	cp packaging/pgsluice.env "$root/etc/default/pgsluice"
	add_documents "$root/usr/share/doc/pgsluice"
	cp packaging/deb/* "$root/DEBIAN"
	# To dpkg a hyphen starts a revision, and only a tilde sorts a pre-release first.
	deb_version=$(echo "$version" | sed -E 's/-(alpha|beta|rc)/~\1/; s/-/+/g')
	sed "s/@VERSION@/$deb_version/; s/@ARCH@/$GOARCH/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" \
		packaging/deb/control >"$root/DEBIAN/control"
	chmod -R go+rX "$root"
	chmod 600 "$root/etc/default/pgsluice" # It may come to hold a token or a password.
	dpkg-deb --root-owner-group -Zgzip --build "$root" "dist/pgsluice_${version}_$GOARCH.deb" >/dev/null
}

version=${VERSION:-$(describe)}
version=${version#v}
case $version in
'' | [!0-9]* | *[!0-9A-Za-z.+-]*) fail "VERSION must look like 1.2.3 or 1.2.3-rc1, not '$version'" ;;
esac
targets=${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}
case $targets in
*linux*) command -v dpkg-deb >/dev/null || fail "the .deb needs dpkg-deb: install dpkg" ;;
esac
owner='--uid 0 --gid 0'
if tar --version | grep -q GNU; then owner='--owner=0 --group=0'; fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
rm -rf dist
mkdir dist

for target in $targets; do
	echo "Building $target"
	export CGO_ENABLED=0 GOOS="${target%/*}" GOARCH="${target#*/}"
	name=pgsluice_${version}_${GOOS}_$GOARCH
	go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$work/$name/pgsluice" ./cmd/pgsluice
	add_documents "$work/$name"
	if [ "$GOOS" = linux ]; then
		cp packaging/pgsluice.service packaging/pgsluice.env "$work/$name"
		build_deb "$work/$name/pgsluice"
	fi
	# shellcheck disable=SC2086 # $owner is several words
	tar $owner -C "$work" -czf "dist/$name.tar.gz" "$name"
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum pgsluice_*; else shasum -a 256 pgsluice_*; fi >SHA256SUMS
ls
