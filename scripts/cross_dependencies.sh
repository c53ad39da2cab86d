#!/usr/bin/env bash
# Builds the libraries that Tenon needs for another system, from Debian's source packages, into
# build/SYSTEM-dependencies. It skips those that are there.
#
#   scripts/cross_dependencies.sh windows|arm
set -euo pipefail
cd "$(dirname "$0")/.."

readonly system=${1:?expected windows or arm}
readonly toolchain=$PWD/cmake/cross/$system.cmake
readonly sources=$PWD/build/sources prefix=$PWD/build/$system-dependencies
[[ -e $toolchain ]] || { echo "Expected windows or arm, found $system" >&2; exit 2; }

# With lists of its own, apt needs neither root nor deb-src lines in the system's settings.
apt_for_sources() {
  apt-get -qq -o Dir::Etc::SourceList=sources.list -o Dir::Etc::SourceParts=parts -o "Dir::Etc=$sources/apt" \
    -o Dir::Etc::TrustedParts=/etc/apt/trusted.gpg.d -o "Dir::State::Lists=$sources/apt/lists" \
    -o "Dir::Cache=$sources/apt" "$@"
}

list_sources() {
  mkdir -p "$sources"/apt/{lists/partial,parts,preferences.d}
  # shellcheck disable=SC2016
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Created-By: Packages' \
    "Origin: $(sed -n 's/^NAME="\([A-Za-z]*\).*/\1/p' /etc/os-release)" | sort -u >"$sources/apt/sources.list"
  apt_for_sources update
}

# Unpacks and patches a source package, as $sources/PACKAGE.
fetch() {
  local package=$1 release
  [[ ! -d $sources/$package ]] || return 0
  [[ -v sources_are_listed ]] || list_sources
  sources_are_listed=1
  release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  rm -rf "$sources/download"
  mkdir "$sources/download"
  (
    cd "$sources/download"
    apt_for_sources source --only-source --download-only "$package" || {
      echo "The mirror lacks the newest $package. Taking that of $release's last point release." >&2
      apt_for_sources source --only-source --download-only "$package/$release"
    }
    # apt has checked the files against the signed index.
    dpkg-source --no-check --extract ./*.dsc unpacked >/dev/null
    mv unpacked "$sources/$package"
  )
}

# build FOLDER [CMAKE_OPTION...]
build() {
  local name=${1##*/}
  local tree=$prefix/trees/$name
  [[ ! -e $tree/installed ]] || return 0
  echo "Building $name for $system"
  cmake -S "$1" -B "$tree" -G Ninja --toolchain "$toolchain" --log-level=WARNING -Wno-dev --no-warn-unused-cli \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_FLAGS_RELEASE="-O2 -DNDEBUG -w" -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
    -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR:PATH=lib -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_INSTALL_MESSAGE=NEVER -DBUILD_TESTING=OFF "${@:2}" >/dev/null
  cmake --build "$tree" --target "${target:-install}" -- --quiet
  touch "$tree/installed"
}

# header_package PACKAGE TARGET [CMAKE_CODE] lets find_package find headers in $prefix/include.
header_package() {
  mkdir -p "$prefix/lib/cmake/$1"
  cat >"$prefix/lib/cmake/$1/$1Config.cmake" <<END
if(NOT TARGET $2)
  add_library($2 INTERFACE IMPORTED)
  target_include_directories($2 INTERFACE "$prefix/include")
  ${3:-}
endif()
END
}

for package in fmtlib googletest highway libexif libjpeg-turbo libpng1.6 protobuf zlib; do
  fetch "$package"
done

build cmake/cross/plain_libraries -DSOURCES="$sources"
build "$sources/fmtlib" -DFMT_TEST=OFF -DFMT_DOC=OFF
build "$sources/googletest" -DCMAKE_CXX_FLAGS_RELEASE=-O0
build "$sources/highway" -DHWY_ENABLE_{CONTRIB,EXAMPLES,TESTS}=OFF
build "$sources/libpng1.6" -DPNG_{SHARED,TESTS,EXECUTABLES,HARDWARE_OPTIMIZATIONS}=OFF
build "$sources/libjpeg-turbo" -DENABLE_SHARED=OFF -DWITH_{TURBOJPEG,SIMD}=OFF

# Its own install target would also build the full runtime, which takes five times as long.
target=libprotobuf-lite build "$sources/protobuf" -Dprotobuf_{BUILD_TESTS,BUILD_PROTOC_BINARIES,WITH_ZLIB}=OFF
cp -u "$prefix/trees/protobuf/libprotobuf-lite.a" "$prefix/lib"
(cd "$sources/protobuf/src" && find google \( -name '*.h' -o -name '*.inc' \) -exec cp -u --parents -t "$prefix/include" {} +)

# These are used as headers alone, the same on every system. /usr/include itself would bring the builder's C library.
ln -sf /usr/include/{CLI,flatbuffers,nlohmann,xxhash.h} "$prefix/include"
header_package CLI11 CLI11::CLI11
header_package nlohmann_json nlohmann_json::nlohmann_json
header_package FlatBuffers flatbuffers::flatbuffers "add_executable(flatbuffers::flatc IMPORTED)
  set_target_properties(flatbuffers::flatc PROPERTIES IMPORTED_LOCATION $(command -v flatc))"

# Before GCC 12.3, a path reads a narrow string as Latin-1, but gives it back as UTF-8 (its bug 95048).
# A corrected copy of the header comes first in the search.
if [[ $system == windows && ! -e $prefix/include/bits/fs_path.h ]]; then
  mkdir -p "$prefix/include/bits"
  sed 's/struct _UCvt : std::codecvt<wchar_t, char, std::mbstate_t>/struct _UCvt : std::codecvt_utf8_utf16<wchar_t>/' \
    "$(x86_64-w64-mingw32-g++-posix -print-file-name=include/c++/bits/fs_path.h)" >"$prefix/include/bits/fs_path.h"
fi
