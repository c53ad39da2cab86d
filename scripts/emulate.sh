#!/usr/bin/env bash
# Runs a program of another system: under Wine, or under QEMU.
#
#   scripts/emulate.sh windows|arm PROGRAM [ARGUMENT...]
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")

case ${1:-} in
  windows)
    # Wine reads arguments and file names in the locale's encoding. Without .NET and a browser, it fetches nothing.
    export LC_ALL=C.UTF-8 WINEPREFIX=${WINEPREFIX:-$root/build/wine} WINEDEBUG=${WINEDEBUG:--all}
    # Wine's own C runtime lacks functions that NumPy calls, so the one beside python.exe goes first.
    export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;ucrtbase=n,b'
    exec /usr/lib/wine/wine64 "${@:2}"
    ;;
  arm)
    # The processor of a Jetson Orin is close to this one. QEMU's default has SVE, which it emulates slowly.
    exec qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "${QEMU_CPU:-cortex-a76}" "${@:2}"
    ;;
  *)
    echo "Expected windows or arm, found '${1:-}'" >&2
    exit 2
    ;;
esac
