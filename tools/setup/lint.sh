#!/usr/bin/env bash
# What `make lint` runs: every linter, even if one fails. With arguments, only on the files under those paths.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/../.."
source tools/setup/configure.sh

paths=("${@:-.}")
failed=()

# Prints our files whose paths match the regular expression.
files_like() {
  find "${paths[@]}" \( -name .git -o -name .deps -o -name .cache -o -path ./runs -o -path ./shared -o \
    -type d -exec test -e '{}/CMakeCache.txt' -o -e '{}/pyvenv.cfg' \; \) -prune -o -type f -print |
    { grep -E "$1" || true; } | sort
}

# check NAME COMMAND...
check() {
  local start=$SECONDS
  "${@:2}" || failed+=("$1")
  say "$1 took $((SECONDS - start)) s."
}

# Prints the compilation database with one command to a file, and without nvcc's, which clang cannot read.
# The .cu files are linted as the simulated device compiles them, less a flag that only GCC has.
tidy_database() {
  # shellcheck disable=SC2016 # these are jq's variables
  "$1" --args 'map(select((.file | IN($ARGS.positional[])) and (.command | test("/nvcc ") | not))) | unique_by(.file)
    | map(.command |= sub(" -fno-tree-sra"; ""))' \
    "${@:2}" <"$build_dir/compile_commands.json"
}

lint_cpp() {
  local files format tidy jq jobs database=$build_dir/lint
  mapfile -t files < <(files_like '\.(h|cpp|cu|cuh)$')
  ((${#files[@]} > 0)) || return 0
  # Each version of clang-format lays code out differently. clang-tidy 22 skips system headers, which took most of
  # the time.
  format=$(find_tool clang-format-14 clang-format-14 clang-format=14)
  tidy=$(find_tool clang-tidy-22 clang-tidy-22 clang-tools=22)
  jq=$(find_tool jq jq jq)
  jobs=$(job_count)
  check clang-format "$format" --dry-run --Werror "${files[@]}"

  mkdir -p "$database"
  mapfile -t files < <(realpath --no-symlinks "${files[@]}")
  tidy_database "$jq" "${files[@]}" >"$database/compile_commands.json"
  "$jq" -r '.[].file' "$database/compile_commands.json" >"$database/files"
  # Warnings are the compiler's job, and omp.h is GCC's.
  check clang-tidy xargs --arg-file="$database/files" --delimiter='\n' --no-run-if-empty -n 1 -P "$jobs" \
    "$tidy" -p "$database" --quiet --extra-arg=-w --extra-arg="-idirafter$("${CXX:-g++}" -print-file-name=include)"
}

lint_shell() {
  local files shellcheck
  mapfile -t files < <(files_like '\.(sh|sbatch)$|\.ci/run$|/gpu-check$')
  ((${#files[@]} > 0)) || return 0
  shellcheck=$(find_tool shellcheck shellcheck shellcheck)
  check shellcheck "$shellcheck" --external-sources "${files[@]}"
}

lint_python() {
  local files ruff mypy
  mapfile -t files < <(files_like '\.py$')
  ((${#files[@]} > 0)) || return 0
  ruff=$(find_tool ruff ruff ruff)
  check ruff "$ruff" check --no-cache "${files[@]}"
  mapfile -t files < <(files_like '\.py$' | grep -Ev '^(\./)?tests/')
  ((${#files[@]} > 0)) || return 0
  mypy=$(find_tool mypy mypy mypy)
  check mypy "$mypy" --cache-dir="$build_dir/mypy" --ignore-missing-imports --check-untyped-defs "${files[@]}"
}

configure ON >/dev/null
lint_cpp
lint_shell
lint_python
((${#failed[@]} == 0)) || die "These checks failed: ${failed[*]}"
