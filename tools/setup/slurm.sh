# shellcheck shell=bash
# Debian's Slurm for `make cluster-test`. It is unpacked, not installed, since installing it adds users and enables
# services, and could replace a Slurm that the machine has.

source tools/setup/common.sh
source tools/setup/apt.sh

# Prints the folder that it is unpacked in.
unpack_slurm() {
  local root=$deps_dir/slurm packages=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins) libraries file
  # Slurm's plugin opens libpmix.so, which is in the development package.
  apt_install iproute2 libpmix-dev
  if [[ ! -d $root ]]; then
    say "Unpacking Slurm into $root."
    apt_offers slurmd || apt_update
    mapfile -t libraries < <(apt-get --simulate install --no-install-recommends "${packages[@]}" | awk '/^Inst lib/ { print $2 }')
    rm -rf "$root.partial"
    mkdir -p "$root.partial"
    (
      cd "$root.partial" || exit
      download=(apt-get -qq -o APT::Sandbox::User=root download "${packages[@]}" "${libraries[@]}")
      "${download[@]}" >&2 || { apt_update && "${download[@]}" >&2; } || die "apt could not download Slurm."
      for file in *.deb; do dpkg-deb --extract "$file" . && rm "$file"; done
      # What update-alternatives would do.
      for file in usr/sbin/*-wlm; do [[ ! -e $file ]] || mv "$file" "${file%-wlm}"; done
    )
    mv "$root.partial" "$root"
  fi
  echo "$root"
}
