# shellcheck shell=bash
# What the scripts here share. Sourced from the top of the checkout, with the script's arguments.
source scripts/setup.sh
umask 022

if (($# > 1)) || [[ ${1:-} == -* ]]; then
    echo "Usage: $0 [BUILD]   BUILD is a build directory in the checkout, by default build" >&2
    exit 2
fi
BUILD=${1:-build}
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT

# Unpacks musl-dev for arm64 into $1, with lists of its own, so that dpkg needs no new architecture.
fetch_musl() {
    local apt=(apt-get -qq -o APT::Architectures::=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State::Lists="$WORK" -o Dir::Cache="$WORK")

    "${apt[@]}" update
    (cd "$WORK" && "${apt[@]}" download musl-dev:arm64)
    dpkg-deb --extract "$WORK"/musl-dev_*.deb "$WORK/musl"
    sed "s|/usr/|$1&|g" "$WORK/musl/usr/lib/aarch64-linux-musl/musl-gcc.specs" >"$WORK/musl/specs"
    # shellcheck disable=SC2016 # the script's variables
    printf '#!/bin/sh\nexec aarch64-linux-gnu-gcc -specs "${0%%/*}/specs" "$@"\n' >"$WORK/musl/cc"
    chmod +x "$WORK/musl/cc"
    rm -rf "$1"
    mv "$WORK/musl" "$1"
}

# The option stays with the build, so that the two inits are always of the same source.
add_arm64_init() {
    local musl

    install_packages gcc-aarch64-linux-gnu
    build "$BUILD"
    musl=$(realpath "$BUILD")/musl-arm64
    [[ -x $musl/cc ]] || fetch_musl "$musl"
    build "$BUILD" "-Dforeign_compiler=$musl/cc"
}

# Builds, and installs into $1, which is new, whatever the build's own prefix. Sets VERSION.
stage() {
    local installed prefix packages

    # Ubuntu keeps its packages for arm64 on another server.
    if [[ $(uname -m) == x86_64 ]] && grep -qx ID=debian /etc/os-release; then
        add_arm64_init
    else
        echo "This gets no init for hosts of another architecture. See docs/install.md." >&2
        build "$BUILD"
    fi
    meson install -C "$BUILD" --no-rebuild --quiet --destdir "$WORK/installed"
    installed=$(find "$WORK/installed" -path '*/bin/chipq' -printf '%h/..')
    installed=$(realpath "$installed")
    prefix=${installed#"$(realpath "$WORK/installed")"}
    mkdir -p "$(dirname "$1")" "$BUILD/packages"
    mv "$installed" "$1"
    # The unit is the only file that knows the prefix.
    sed -i "s|=$prefix/|=/usr/|" "$1/lib/systemd/system/chipq.service"
    dynamic_programs "$1" | xargs -d '\n' strip

    mkdir -p "$1/share/doc/chipq"
    cp -r README.md CHANGELOG.md SECURITY.md docs examples "$1/share/doc/chipq"
    cp LICENSE "$1/share/doc/chipq/copyright"
    mapfile -t packages < <(linked_in)
    add_copyrights "$1" "${packages[@]}"
    # shellcheck disable=SC2034 # for the scripts that source this
    VERSION=$(meson introspect "$BUILD" --projectinfo | sed -E 's/^\{"version": "([^"]*)".*/\1/')
}

dynamic_programs() {
    local file

    for file in "$1"/bin/* "$1"/libexec/chipq/*; do
        [[ $(readelf -d "$file" 2>/dev/null) != *NEEDED* ]] || echo "$file"
    done
}

# The packages that have the libraries named on standard input, whether under /lib or /usr/lib.
owners() {
    sed -E 's|^(/usr)?|*|' | xargs -r -d '\n' dpkg-query -S | sed 's/: .*//' | sort -u
}

# The packages whose static libraries are part of the programs.
linked_in() {
    echo musl-dev
    grep '^ LINK_ARGS' "$BUILD/build.ninja" | grep -o '/usr/lib/[^ ]*\.a\b' | sort -u | owners
}

# Gives the tree $1 the copyright files of the packages that follow, and names their sources.
add_copyrights() {
    local directory=$1/share/doc/chipq/libraries package

    mkdir -p "$directory"
    for package in "${@:2}"; do
        cp "/usr/share/doc/${package%:*}/copyright" "$directory/${package%:*}.copyright"
    done
    # shellcheck disable=SC2016 # dpkg's variables
    dpkg-query -W -f '${source:Package} (= ${source:Version})\n' "${@:2}" >>"$directory/sources"
    sort -u -o "$directory/sources" "$directory/sources"
}
