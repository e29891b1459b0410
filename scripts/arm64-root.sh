#!/bin/sh
# Usage: arm64-root.sh FOLDER PACKAGE...
# Unpacks this system's arm64 packages, with all that they depend on, into FOLDER. It keeps an apt
# state of its own, so it needs no root and changes nothing outside FOLDER.
set -eu
mkdir -p "$1"
root=$(realpath "$1")
shift
[ "$(cat "$root/.packages" 2>/dev/null)" = "$*" ] && exit

apt=$root/.apt
mkdir -p "$apt/lists/partial" "$apt/archives/partial"
: >"$apt/status"
arm_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$apt" \
        -o Dir::State::status="$apt/status" -o Dir::Cache="$apt" -o Debug::NoLocking=true \
        -o APT::Sandbox::User="$(id -un)" "$@"
}
arm_apt update || echo "Some package lists are missing; trying with the rest." >&2
arm_apt install --download-only --no-install-recommends "$@"
for package in "$apt"/archives/*.deb; do
    dpkg-deb --extract "$package" "$root"
done
rm -r "$apt"
echo "$*" >"$root/.packages"
