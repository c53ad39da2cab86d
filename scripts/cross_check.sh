#!/usr/bin/env bash
# Checks that the files which call the operating system compile for Windows and for Linux aarch64. It builds nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

# fmt is all that they need. /usr/include itself would bring the builder's C library.
headers=$(mktemp -d)
trap 'rm -r "$headers"' EXIT
ln -s /usr/include/fmt "$headers"

# check COMPILER SYSTEM. In one unit, the standard headers are read once.
check() {
  printf '#include "%s"\n' src/base/system_common.cpp src/{base,cli}/*_"$2".cpp |
    "$1" -std=c++20 -fsyntax-only -Wall -Wextra -Werror -Wno-missing-field-initializers -Wno-sign-compare \
      -I. -Isrc -Iinclude -isystem "$headers" -x c++ -
  echo "The system layer compiles with $1"
}

check x86_64-w64-mingw32-g++-posix windows
check aarch64-linux-gnu-g++ posix
