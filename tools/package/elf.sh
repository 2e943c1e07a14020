# shellcheck shell=bash
# Reading executables and libraries.

# Prints the executables in a package's tree. A wheel has no libexec/.
programs_in() { (shopt -s nullglob && printf '%s\n' "$1"/{bin,libexec}/*); }

# conda-forge's compilers bring binutils under a prefix, and a bare machine has no other.
binutil() { LC_ALL=C "$(command -v "x86_64-conda-linux-gnu-$1" || echo "$1")" "${@:2}"; }

needed_by() { binutil readelf --dynamic "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]$/\1/p'; }

search_path_of() { binutil readelf --dynamic "$1" | sed -n 's/.*(R\(UN\)\?PATH).*\[\(.*\)\]$/\2/p'; }

# Prints 2.17, 2.28 and so on, and names such as ABI_DT_RELR.
glibc_versions_of() {
  binutil readelf --version-info "$1" | sed -n '/^Version needs/,$s/.*Name: GLIBC_\([^ ]*\) .*/\1/p'
}

is_glibc() { [[ $1 =~ ^(lib(c|m|mvec|dl|rt|pthread|resolv|util)|ld-linux-x86-64)\.so\.[0-9]$ ]]; }
