# shellcheck shell=bash
# Messages, folders and the job count. Sourced from the repository's root.

build_dir=${BUILD:-build}
deps_dir=$PWD/.deps
export build_dir deps_dir

say() { printf 'yolamp: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 2
}

has() { command -v "$1" >/dev/null; }

# One job to a core, as far as memory goes: a compiler can take 1.5 GiB.
job_count() {
  if [[ -n ${JOBS:-} ]]; then
    [[ $JOBS =~ ^[1-9][0-9]*$ ]] || die "JOBS is '$JOBS', but must be a whole number above 0."
    echo "$JOBS"
    return
  fi
  local per_job=$((1536 << 20)) limits=() group quota period bytes
  limits+=("$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)" "${SLURM_CPUS_PER_TASK:-}")
  limits+=("$(awk -v job=$per_job '/^MemAvailable:/ { print int($2 * 1024 / job) }' /proc/meminfo)")
  # Containers and login nodes set their limits on the cgroup or on one of its ancestors.
  group=$(sed -n 's/^0:://p' /proc/self/cgroup)
  while true; do
    if [[ -r /sys/fs/cgroup$group/cpu.max ]]; then
      read -r quota period <"/sys/fs/cgroup$group/cpu.max"
      [[ $quota == max ]] || limits+=($((quota / period)))
    fi
    if [[ -r /sys/fs/cgroup$group/memory.max ]]; then
      read -r bytes <"/sys/fs/cgroup$group/memory.max"
      [[ $bytes == max ]] || limits+=($((bytes / per_job)))
    fi
    [[ -n $group ]] || break
    group=${group%/*}
  done
  printf '%s\n' "${limits[@]}" | awk '/^[0-9]+$/ && (least == "" || $1 < least) { least = $1 } END { print (least > 1 ? least : 1) }'
}
