# shellcheck shell=bash disable=SC2154 # dependencies.sh sets route and deps_dir
# The Python environment of tests/interop.

interop_requirements=tests/interop/requirements.txt
interop_pypi_requirements=tests/interop/requirements-pypi.txt
# Releases before 8.2.50 ignore YOLO_OFFLINE, and must not be run.
older_ultralytics=(8.2.50 8.3.100 8.4.25)

# For a machine with no conda program. PyPI's PyTorch brings CUDA's libraries along, so this is several GB larger.
interop_from_pypi() {
  local prefix=$1
  cmp -s "$interop_requirements" "$prefix/yolamp.txt" && return
  if [[ $route == apt ]]; then apt_install python3-venv libgl1 libglib2.0-0; fi
  say "There is no micromamba, mamba or conda. Installing $interop_requirements from PyPI into $prefix."
  rm -rf "$prefix"
  # PyPI has this NumPy only for recent Pythons.
  { python3 -m venv "$prefix" && "$prefix/bin/pip" install --quiet -r <(sed 's/^numpy==/numpy<=/' "$interop_requirements"); } >&2 ||
    die "pip could not create $prefix. Install micromamba (https://conda-forge.org/download/), or name an environment in INTEROP."
  cp "$interop_requirements" "$prefix/yolamp.txt"
}

# Adds what conda-forge lacks, and each older Ultralytics in a folder of its own.
interop_add_peers() {
  local prefix=$1 wanted version
  local install=("$prefix/bin/python" -m pip install --quiet --no-deps --root-user-action=ignore)
  wanted="$(<"$interop_pypi_requirements") ${older_ultralytics[*]}"
  [[ -f $prefix/yolamp-peers.txt && $(<"$prefix/yolamp-peers.txt") == "$wanted" ]] && return
  say "Installing $interop_pypi_requirements and Ultralytics ${older_ultralytics[*]} from PyPI into $prefix."
  "${install[@]}" -r "$interop_pypi_requirements" >&2 || die "pip could not install $interop_pypi_requirements."
  for version in "${older_ultralytics[@]}"; do
    "${install[@]}" --upgrade --target "$prefix/releases/$version" "ultralytics==$version" >&2 ||
      die "pip could not install Ultralytics $version."
  done
  echo "$wanted" >"$prefix/yolamp-peers.txt"
}

# Prints the environment's folder, which it creates if need be.
interop_environment() {
  local prefix=${INTEROP:-$deps_dir/interop} packages
  if [[ -n ${INTEROP:-} || $route == none ]]; then
    [[ -x $prefix/bin/python ]] || die "$prefix/bin/python is missing. INTEROP names an environment with $interop_requirements."
  elif [[ -f $prefix/yolamp.yml ]] || conda_program >/dev/null; then
    mapfile -t packages < <(sed -e '/^#/d' -e 's/==/=/' -e 's/^torch=/pytorch-cpu=/' -e '/^onnxruntime=/s/$/=*cpu*/' \
      -e 's/^opencv-python/py-opencv/' -e 's/^matplotlib/&-base/' "$interop_requirements")
    conda_packages "$prefix" python=3.12 pip "${packages[@]}"
    interop_add_peers "$prefix"
  else
    interop_from_pypi "$prefix"
    interop_add_peers "$prefix"
  fi
  echo "$prefix"
}
