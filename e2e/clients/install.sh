#!/bin/sh
# Installs the clients under test: Debian's packages, and the rest in bin/clients.
# "install.sh orms" installs only what the benchmarks alone need: current Django and SQLAlchemy, in bin/orms.
set -eu
cd "$(dirname "$0")/../.."

if [ "${1-}" = orms ]; then
	orms="python=3.14 django=6.0 sqlalchemy=2.0 psycopg=3.3"
	if [ "$(cat bin/orms/installed 2>/dev/null)" != "$orms" ]; then
		rm -rf bin/orms
		# shellcheck disable=SC2086 # one word per package
		micromamba create --quiet --yes --prefix "$PWD/bin/orms" --override-channels --channel conda-forge $orms
		echo "$orms" >bin/orms/installed
	fi
	exit
fi

missing=
for package in python3-psycopg2 python3-psycopg python3-asyncpg python3-sqlalchemy python3-django python3-pandas \
	ruby-activerecord ruby-pg libpostgresql-jdbc-java; do
	dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
command -v javac >/dev/null || missing="$missing default-jdk-headless"
command -v npm >/dev/null || missing="$missing npm"

if [ -n "$missing" ]; then
	if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
		echo "The client tests need Debian's packages. Run: sudo apt-get install$missing" >&2
		exit 1
	fi
	apt-get update -qq
	# shellcheck disable=SC2086 # one word per package
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
fi

mkdir -p bin/clients
modules="pg@8.23.1 pg-copy-streams@7.0.0 prisma@7.10.1 @prisma/client@7.10.1 @prisma/adapter-pg@7.10.1"
if [ "$(cat bin/clients/modules 2>/dev/null)" != "$modules" ]; then
	# shellcheck disable=SC2086 # one word per module
	npm install --prefix bin/clients --no-save --no-audit --no-fund --ignore-scripts $modules
	echo "$modules" >bin/clients/modules
fi
# Generating needs no schema engine. Naming one keeps Prisma from downloading it.
cp e2e/clients/testdata/schema.prisma bin/clients
(cd bin/clients && CHECKPOINT_DISABLE=1 PRISMA_SCHEMA_ENGINE_BINARY=/bin/false node_modules/.bin/prisma generate --no-hints >/dev/null)
javac -cp /usr/share/java/postgresql.jar -d bin/clients/classes e2e/clients/testdata/Load.java
