# shellcheck shell=bash
# What the cases do to jobs, and ask about them. Each case has a working folder of its own.

fail() {
  echo "$*"
  exit 1
}

# await COMMAND...: the limit is only there to end a test that has failed.
await() {
  local deadline=$((SECONDS + 180))
  until "$@"; do
    ((SECONDS < deadline)) || fail "Waited in vain for: $*"
    sleep "${pause:-0.3}"
  done
}

# expect_text FILE PATTERN [COUNT]
expect_text() {
  local count
  count=$(grep -c -E -e "$2" "$1") || true
  ((count == ${3:-1})) || fail "$1 has $count lines with '$2', not ${3:-1}."
}

# job_has JOB PATTERN
job_has() { [[ $(scontrol --oneliner show job "$1") =~ $2 ]]; }

# expect_end JOB STATE RESTARTS
expect_end() {
  await job_has "$1" 'JobState=(COMPLETED|FAILED|CANCELLED|TIMEOUT|PREEMPTED|NODE_FAIL) '
  job_has "$1" "JobState=$2 .* Restarts=$3 " || fail "Expected $2 after $3 restarts: $(scontrol show job "$1")"
}

has_an_epoch() { [[ -e $1/checkpoint.safetensors ]]; }

# freeze FOLDER: holds the run's writer still after its first epoch, so that what follows comes mid-run. Prints its pid.
# Slurm sends SIGCONT ahead of the signals that are its own idea.
freeze() {
  local pid
  pause=0.05 await has_an_epoch "$1" >&2
  pid=$(sed -n 's/.*"pid":\([0-9]*\).*/\1/p' "$1"/.owner/*)
  kill -STOP "$pid"
  echo "$pid"
}

# is_pending SIGNAL PID
is_pending() { ((0x$(awk '/^ShdPnd/ { print $2 }' "/proc/$2/status") >> ($(kill -l "$1") - 1) & 1)); }

# expect_same_run FOLDER FOLDER
expect_same_run() {
  local file
  await test -e "$2/done"
  for file in results.csv weights/{last,best}.safetensors; do cmp "$1/$file" "$2/$file"; done
}
