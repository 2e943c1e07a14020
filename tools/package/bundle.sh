# shellcheck shell=bash
# Puts the libraries that the executables need, and their licences, into the package's tree.

source tools/package/elf.sh

# bundle_libraries ROOT ENVIRONMENT
bundle_libraries() {
  local root=$1 environment=$2 files library i
  mapfile -t files < <(programs_in "$root")
  # The system's libcurl, which `download` opens, gets our libcrypto. It needs the libssl of the same build, since a
  # distribution's own may call functions that only its libcrypto has.
  install -D "$environment/lib/libssl.so.3" "$root/lib/libssl.so.3"
  files+=("$root/lib/libssl.so.3")
  for ((i = 0; i < ${#files[@]}; ++i)); do
    for library in $(needed_by "${files[i]}"); do
      if is_glibc "$library" || [[ -e $root/lib/$library ]]; then continue; fi
      [[ -e $environment/lib/$library ]] || die "${files[i]##*/} needs $library, which is not in $environment/lib."
      install -D "$environment/lib/$library" "$root/lib/$library"
      files+=("$root/lib/$library")
    done
  done
  binutil strip --strip-unneeded "${files[@]}"
  point_programs_at "$root" lib
}

# point_programs_at ROOT FOLDER: makes the executables load their libraries from ROOT/FOLDER, wherever ROOT is moved.
point_programs_at() {
  # The libraries already search their own folder. RPATH, unlike RUNPATH, wins over a cluster's LD_LIBRARY_PATH.
  programs_in "$1" | xargs --delimiter='\n' patchelf --force-rpath --set-rpath "\$ORIGIN/../$2"
}

# bundle_licences ROOT ENVIRONMENT RECORD...: copies the licences of the packages that lib/ came from, and of those
# whose conda records are given.
bundle_licences() {
  local root=$1 environment=$2 records=("${@:3}") library record name version licence folder
  for library in "$root"/lib/*; do
    library=$(realpath --relative-to="$environment" "$environment/lib/${library##*/}")
    record=$(grep -lF "\"$library\"" "$environment"/conda-meta/*.json) || die "No package owns $environment/$library."
    records+=("${record%%$'\n'*}")
  done
  mkdir -p "$root/licenses"
  cp tools/package/licenses.txt "$root/licenses/README.txt"
  mapfile -t records < <(printf '%s\n' "${records[@]}" | sort -u)
  for record in "${records[@]}"; do
    IFS='|' read -r name version licence < <(jq -r '[.name, .version + " " + .build, .license] | join("|")' "$record")
    verify_licence "$name" "$licence"
    printf '%-20s %-34s %s\n' "$name" "$version" "$licence" >>"$root/licenses/README.txt"
    if [[ $licence == *GCC-exception* ]]; then
      # GCC's packages hold only the exception, and binutils has the licences that it amends.
      folder=$(licences_of "$environment"/conda-meta/binutils_impl_*.json)
      install -D -m 644 -t "$root/licenses/$name" "$folder"/COPYING3{,.LIB} \
        "$environment/share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION"
    elif [[ $name == utfcpp ]]; then
      # This package has no licence file. Its header opens with the licence, in a comment.
      mkdir -p "$root/licenses/$name"
      sed '/^\*\//q' "$environment/include/utf8.h" >"$root/licenses/$name/LICENSE"
    else
      folder=$(licences_of "$record")
      cp -RL "$folder" "$root/licenses/$name"
    fi
  done
}

# Prints the folder of a conda record's licences, which are only in conda's cache of packages.
licences_of() {
  local folder
  folder=$(jq -r .extracted_package_dir "$1")/info/licenses
  [[ -d $folder ]] || die "$folder is missing. If conda's cache has been cleaned, delete .deps/ and run this again."
  echo "$folder"
}
