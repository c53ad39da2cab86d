#!/usr/bin/env bash
# Runs every linter, even after one has failed. `make lint` sets up what this needs.
#
#   scripts/lint.sh [PATH...]
#
# PATHs limit clang-tidy, the only slow one, to the sources under them.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

readonly venv=${VENV:-build/venv}
failed=()

check() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

clang_format() { files '*.h' '*.cpp' '*.cuh' | xargs -0 clang-format-14 --dry-run --Werror; }

shell_check() { files '*.sh' .ci/run | xargs -0 shellcheck; }

clang_tidy() {
  files "$@" | grep -z '\.cpp$' | xargs -0 -r -n 1 -P "$(nproc)" clang-tidy -p build/release --quiet 2>&1 |
    sed '/^[0-9]* warnings\? generated\.$/d'
}

check clang-format clang_format
check shellcheck shell_check
check "ruff format" "$venv/bin/ruff" format --diff --quiet
check "ruff check" "$venv/bin/ruff" check --quiet
check mypy "$venv/bin/mypy"
check clang-tidy clang_tidy "${@:-.}"

if ((${#failed[@]})); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
