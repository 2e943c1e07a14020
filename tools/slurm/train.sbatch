#!/bin/bash
#SBATCH --job-name=yolamp
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#
# Trains until the run is finished, through any number of time limits and preemptions. See docs/clusters.md.
#
#   sbatch [SLURM'S OPTIONS] train.sbatch [TRAIN'S FLAGS]
set -uo pipefail

readonly stopped=75 most_idle_starts=3 most_uncounted_starts=20

say() { printf 'train.sbatch: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 2
}

[[ -n ${SLURM_JOB_ID:-} ]] || die "Submit this script: sbatch [SLURM'S OPTIONS] $0 [TRAIN'S FLAGS]"
# One task of an array has the array's own id, and requeueing that would requeue them all.
task=${SLURM_ARRAY_TASK_ID:-}
job=$SLURM_JOB_ID
[[ -z $task ]] || job=${SLURM_ARRAY_JOB_ID}_$task

# A busy controller drops requests.
retry() {
  local pause
  for pause in 1 4 15; do
    "$@" && return
    sleep $pause
  done
  "$@"
}

# field KEY: from `description`, for the keys whose value is the rest of a line.
field() { sed -n "s/^ *$1=\(.*[^ ]\) *\$/\1/p" <<<"$description"; }

# Slurm runs a copy of this script, but knows where the original is: in a package, a prefix or a checkout.
find_train() {
  local description script candidate
  if [[ -n ${YOLAMP_TRAIN:-} ]]; then
    command -v "$YOLAMP_TRAIN"
    return
  fi
  description=$(retry scontrol show job "$job")
  script=$(field Command)
  for script in "$0" "${script%%.sbatch *}"; do
    script=$(readlink -f "${script%.sbatch}.sbatch") || continue
    for candidate in "${script%/*}"/../../{bin,build/bin}/train; do
      [[ -x $candidate ]] && readlink -f "$candidate" && return
    done
  done
  command -v train
}

# Sets `flags`. Of a repeated flag the last wins, so the user's go after our defaults.
compose_flags() {
  local word previous=
  flags=(--name "exp-$job" --resume auto)
  for word; do
    if [[ -n $task ]]; then
      [[ ($previous == --name || $word == --name=*) && $word != *%a* ]] && word+=_%a
      word=${word//%a/$task}
    fi
    flags+=("$word")
    previous=$word
  done
  flags+=(--json)
  [[ " ${flags[*]}" != *" --resume --"* ]] ||
    die "A bare --resume takes the newest run, which after a requeue may be another job's. Give the run's folder."
}

# Sets `status`, and `summary` to the run's summary.json, or to nothing if training did not begin.
run_step() {
  local launcher=(srun --export=ALL --kill-on-bad-exit=0) channel line
  # Slurm 22.05 does not hand this on.
  [[ -z ${SLURM_CPUS_PER_TASK:-} ]] || launcher+=(--cpus-per-task="$SLURM_CPUS_PER_TASK")
  if ((${SLURM_NTASKS:-${SLURM_JOB_NUM_NODES:-1}} > 1)) && [[ -z ${SLURM_MPI_TYPE:-} && $(srun --mpi=list 2>&1) == *pmix* ]]; then
    launcher+=(--mpi=pmix)
  fi
  # srun answers SIGTERM by killing the tasks, before they have saved. So it is kept out of this script's process tree
  # and group, all of which some sites signal. It ends with its step.
  # shellcheck disable=SC2016 # for the inner shell
  exec {channel}< <(setsid --fork bash -c '"$@"; printf "\nexit %s\n" $?' srun "${launcher[@]}" "$train" "${flags[@]}")
  status=1 summary=
  while true; do
    if IFS= read -r -u "$channel" line; then
      [[ $line =~ ^exit\ ([0-9]+)$ ]] && status=${BASH_REMATCH[1]} && break
      summary+=${line:+$line$'\n'}
    elif (($? <= 128)); then # else it was a signal
      break
    fi
  done
  # The warning came before train was listening.
  ((status != 128 + $(kill -l USR1))) || status=$stopped
}

# In case this script alone got the signal, as from scancel --batch. For a job that is ending, scancel would wait.
# shellcheck disable=SC2317 # the traps call it
pass_on() {
  [[ $(squeue --noheader --format=%T --jobs="$job") != RUNNING ]] || timeout 10 scancel --quiet --signal="$1" "$job"
}

# Fails if too many starts in a row have got no further. The count is kept in the job's comment, which outlives a requeue.
note_progress() {
  local comment reached=0.0 idle=0 before=0.0
  comment=$(field Comment)
  if [[ $comment =~ \ ?yolamp:([0-9.]+):([0-9]+)$ ]]; then
    before=${BASH_REMATCH[1]} reached=${BASH_REMATCH[1]} idle=${BASH_REMATCH[2]}
    comment=${comment%"${BASH_REMATCH[0]}"}
  fi
  if [[ $summary =~ \"epochs\":\ ([0-9]+).*\"batches_into_epoch\":\ ([0-9]+) ]]; then
    reached=${BASH_REMATCH[1]}.${BASH_REMATCH[2]}
  fi
  if [[ $reached != "$before" ]]; then
    idle=0
  elif [[ ! $description =~ \ PreemptTime=[0-9] ]]; then # which is not the job's fault
    idle=$((idle + 1))
  fi
  ((idle < most_idle_starts)) || return 1
  scontrol update JobId="$job" Comment="${comment:+$comment }yolamp:$reached:$idle" ||
    ((${SLURM_RESTART_COUNT:-0} < most_uncounted_starts))
}

train=$(find_train) || die "Cannot find ${YOLAMP_TRAIN:-train}. Put it on PATH, or set YOLAMP_TRAIN to its path."
compose_flags "$@"

terminated=false
trap 'terminated=true; pass_on TERM' TERM
trap 'pass_on USR1' USR1
run_step
[[ " $* " != *" --json "* ]] || printf %s "$summary"
((status == stopped)) || exit "$status"

# Slurm would requeue even a cancelled job if asked to, and one that it has preempted it requeues itself.
$terminated || description=$(retry scontrol show job "$job")
if $terminated || [[ $description != *" JobState=RUNNING "* ]]; then
  say "Slurm is ending job $job, so this script does not requeue it."
elif ! note_progress; then
  say "Job $job is not requeued: $most_idle_starts starts in a row got no further. Submit it with a longer --time."
elif ! $terminated; then
  say "Requeueing job $job."
  trap - TERM
  retry scontrol requeue "$job" || say "Slurm refused. To go on, submit the same flags with --resume and the run's folder."
fi
exit $stopped
