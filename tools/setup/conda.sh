# shellcheck shell=bash
# Environments from conda-forge, which need no root.

conda_program() {
  local program
  for program in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    if [[ -n $program ]] && has "$program"; then
      echo "$program"
      return
    fi
  done
  return 1
}

# conda_environment FOLDER SPECIFICATION: makes FOLDER the environment that the YAML text describes, if it is not yet.
conda_environment() {
  local prefix=$1 specification program
  specification=$(sed -e '/^ *#/d' -e 's/ #.*//' <<<"$2")
  # The record is written last, so that an interrupted install starts again.
  [[ -f $prefix/yolamp.yml && $(<"$prefix/yolamp.yml") == "$specification" ]] && return
  program=$(conda_program) || die "$prefix has to come from conda-forge, but micromamba, mamba and conda are all missing.
Install one (https://conda-forge.org/download/), or see docs/install.md for other ways."
  say "Installing from conda-forge into $prefix: $(sed -n '/^dependencies:/,$s/^ *- //p' <<<"$specification" | xargs)"
  rm -rf "$prefix"
  mkdir -p "${prefix%/*}"
  echo "$specification" >"$prefix.yml"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$program" env create --quiet --prefix "$prefix" --file "$prefix.yml" >&2 ||
    die "$program could not create $prefix."
  mv "$prefix.yml" "$prefix/yolamp.yml"
}

# conda_packages FOLDER PACKAGE...
conda_packages() {
  conda_environment "$1" "$(printf 'channels: [conda-forge, nodefaults]\ndependencies:\n' && printf '  - %s\n' "${@:2}")"
}
