#!/bin/sh
# Run a bash script with subshells, substitutions, a coprocess, a FIFO, traps and a child killed by a signal.
set -e
[ "${1-}" != prepare ] || exit 0
export LC_ALL=C
cat > job.bash <<'EOF'
set -euo pipefail
fib() { if (($1 < 2)); then echo "$1"; else echo $(($(fib $(($1 - 1))) + $(fib $(($1 - 2))))); fi; }
[[ $(fib 7) == 13 ]]
where=outer
(where=inner; echo "subshell $BASHPID $where $RANDOM")
[[ $where == outer ]]
declare -A dice=()
for ((i = 0; i < 600; i++)); do face=$((RANDOM % 6)); dice[$face]=$((${dice[$face]:-0} + 1)); done
total=0
while read -r n; do total=$((total + n)); done < <(printf '%s\n' "${dice[@]}")
((total == 600))
coproc DOUBLE { while read -r n; do echo $((n * 2)); done; }
child=$DOUBLE_PID input=${DOUBLE[1]}
n=$RANDOM
echo "$n" >&"$input"
read -r twice <&"${DOUBLE[0]}"
((twice == n * 2))
exec {input}>&-
wait "$child"
mkfifo pipe
echo "token $SRANDOM" > pipe &
read -r word token < pipe
wait $!
[[ $word == token ]]
caught=0
trap 'caught=1' USR1
kill -USR1 $$
((caught == 1))
status=0
{ (kill -TERM $BASHPID) || status=$?; } 2> /dev/null
((status == 143))
echo "dice ${dice[*]} token $token pid $$ at $EPOCHREALTIME"
times
EOF
SHELL=/bin/bash HOME=$PWD bash job.bash
