# shellcheck shell=bash
# Debian's and Ubuntu's packages.

# Debian 12, Ubuntu 24.04 or later, or a derivative. Ubuntu names here the Debian release that it grew from.
apt_is_recent() {
  has apt-get && [[ -r /etc/debian_version ]] || return 1
  local release
  release=$(</etc/debian_version)
  if [[ $release =~ ^[0-9]+ ]]; then
    ((BASH_REMATCH[0] >= 12))
  else
    [[ ! $release =~ ^(stretch|buster|bullseye|bookworm)/sid ]]
  fi
}

# Never asks for a password on the off chance: clusters report failed attempts at sudo.
apt_is_allowed() {
  ((EUID == 0)) && return
  has sudo || return 1
  sudo -n -l apt-get &>/dev/null || { [[ -t 0 && " $(id -Gn) " =~ \ (sudo|admin|wheel)\  ]]; }
}

# Prints those of the packages that are not installed.
apt_missing() {
  local package
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || echo "$package"
  done
}

apt_get() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2
}

# One broken third-party source fails the update, and need not stop us.
apt_update() { apt_get update || say "apt-get update failed; going on with the package lists as they are."; }

apt_offers() { [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]; }

apt_install() {
  local missing
  mapfile -t missing < <(apt_missing "$@")
  ((${#missing[@]} > 0)) || return 0
  apt_is_allowed || die "These packages are missing, and installing them needs root or sudo: ${missing[*]}
Have them installed, or use conda-forge, which needs no root: make DEPS=conda"
  say "Installing with apt: ${missing[*]}"
  apt_update
  apt_get install -y --no-install-recommends "${missing[@]}" || die "apt could not install them. Try: make DEPS=conda"
}
