#!/bin/bash
# needs: gdb procps
# Bad options, bad packets, an incomplete trace, Ctrl-C, and a gdb that is missing or killed.
source "$TESTS/gdb_lib.sh"

expect_status 0 "$REPRISE" record "$PROGRAMS/debuggee" count
expect_error "cannot run 'gdb': not found" env PATH=/nonexistent "$REPRISE" debug
expect_match 'install gdb' "$STDERR"
expect_error "cannot run './nothing'" "$REPRISE" debug -d ./nothing
expect_error '--goto and --exit cannot be used together' "$REPRISE" debug -g 3 -e
expect_error '-k needs -s' "$REPRISE" debug -k
expect_error "starts no gdb to pass '-batch' to" "$REPRISE" debug -s 0 -- -batch
expect_error 'from 0 to 65535' "$REPRISE" debug -s 65536
expect_error "unexpected argument 'b'" "$REPRISE" debug a b
expect_error '-a replays with no debugger' "$REPRISE" replay -a -e
for size in 500 -1G 2X nanG 1e30G; do
    expect_error "takes a size such as 500M or 4G, not '$size'" \
        "$REPRISE" debug --checkpoint-memory "$size"
done
for size in 0 1.5g '100 MB' 2GiB; do
    expect_status 0 "$REPRISE" debug --checkpoint-memory "$size" -d true
done
expect_status 7 "$REPRISE" debug -- "${GDB_BATCH[@]}" -ex 'quit 7'
expect_equal '' "$(ls -A "$TMPDIR")"

hex() {
    printf %s "$1" | od -An -v -tx1 | tr -d ' \n'
}

# Usage: expect_reply REGEX BODY [CHECKSUM]
expect_reply() {
    local sum reply
    sum=$(printf %s "$2" | od -An -v -tu1 | awk '{ for (i = 1; i <= NF; i++) n += $i }
        END { printf "%02x", n % 256 }')
    printf '$%s#%s' "$2" "${3-$sum}" >&3
    read -r -t 60 -d '$' -u 3 reply
    read -r -t 60 -d '#' -u 3 reply
    [[ $reply =~ ^($1)$ ]] || fail "'${2:0:60}' got '$reply', not '$1'"
}

start_server
exec 3<>"/dev/tcp/127.0.0.1/$port"
printf '%s' "\$g#00" >&3
read -r -t 60 -n 1 -u 3 answer
expect_equal - "$answer"
expect_reply OK QStartNoAckMode
expect_reply E16 g 00
expect_reply E16 "m$(head -c 200000 /dev/zero | tr '\0' 1)"
for packet in m m1 m1,zz m0,8 mffffffffffffffff,8 m11111111111111111,1 pffff P0=0 P0= G00 M1,2:00 \
    'X1,1:}' Z0 Z0,1 'Z0,1,1;X5,00' Z2,0,0 Z2,1000,800000000000 Hg Hgp1.1 Hx T7fffffff 'vCont;' 'vCont;x' \
    'vCont;s:1' 'vRun;;6' qXfer:auxv:read::z qGetTLSAddr:0 qRcmd,1 qRRCmd:when:-1:zz qSymbol:z: \
    qreprise.NextWrite qreprise.Writes:0,0 QPassSignals:x 'D;' bsx; do
    expect_reply 'E[0-9a-f]{2}|E\..+' "$packet"
done
expect_reply '' unknown
expect_reply '' ''
expect_reply 'F-1,2' "vFile:open:$(hex /etc/passwd),0,0"
expect_reply 'F-1,1e' "vFile:open:$(hex "$PROGRAMS/debuggee"),1,0"
expect_reply 'F-1,9' vFile:pread:0,10,0
expect_reply 'F-1,16' vFile:open:
# Both forms of rr's packet.
expect_reply "$(hex 'Completed event: 1')0a" qRRCmd:when:-1
expect_reply "$(hex 'Checkpoint 1 at here')0a" "qRRCmd:$(hex checkpoint):$(hex here)"
expect_reply 'T09.*replaylog:end.*|O.*' c
exec 3>&-
wait "$server"

# The recorder is killed, so the trace ends in the middle of a loop.
"$REPRISE" record -o endless "$PROGRAMS/debuggee" spin >spinning &
recorder=$!
has_events() {
    "$REPRISE" dump endless >events 2>&1 && grep -q spinning events
}
await has_events
kill -KILL $recorder
wait $recorder || true
expect_debug endless <<'END'
> continue
the recording is incomplete, and ends here
No more reverse-execution history
> tbreak spin
> reverse-continue
Temporary breakpoint 1, spin
END

# A condition that never holds makes this run last for minutes.
expect_status 0 "$REPRISE" record "$PROGRAMS/debuggee" long
descendants() {
    local child
    for child in $(pgrep -P "$1" || true); do
        echo "$child"
        descendants "$child"
    done
}
is_gone() {
    [[ ! -e /proc/$1 || $(cut -d' ' -f3 "/proc/$1/stat" 2>&1) == Z ]]
}
start_long_run() {
    : >log
    "$REPRISE" debug -- "${GDB_BATCH[@]}" -ex 'break bump if amount == 0' "$@" >log 2>&1 &
    reprise=$!
    await grep -q '^long run' log
    gdb=$(pgrep -P $reprise -x gdb)
}

start_long_run -ex continue -ex 'print counter > 0' -ex delete -ex reverse-stepi
await grep -q 'running: at event [0-9]* of [0-9]*; Ctrl-C stops' log
kill -INT "$gdb"
wait $reprise
expect_match 'received signal SIGINT' log
expect_match '= 1$' log

start_long_run -ex 'tbreak long_run' -ex continue -ex 'echo long run\n' -ex 'writes counter' \
    -ex 'print counter' -ex next -ex 'print counter'
await grep -q 'wrote 3 after event' log
kill -INT "$gdb"
wait $reprise
expect_match '^Interrupted after [0-9]+ writes' log
expect_match '1 = 0$' log
expect_match '2 = 1$' log

for victim in gdb reprise; do
    start_long_run -ex continue
    mapfile -t family < <(descendants $reprise)
    ((${#family[@]} >= 3))
    kill -KILL "${!victim}"
    expect_status 137 wait $reprise
    for member in "${family[@]}"; do
        await is_gone "$member"
    done
done
