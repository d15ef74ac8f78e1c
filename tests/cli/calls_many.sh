#!/bin/bash
# No call is lost or doubled among threads, processes and signals, however the replay is divided.
source "$TESTS/gdb_lib.sh"

TIMES=2500
# shellcheck disable=SC2016
expect_status 0 "$REPRISE" record -o trace sh -c '"$0" crowd "$1" & "$0" crowd "$1"; wait' \
    "$PROGRAMS/callees" $TIMES
cp "$STDOUT" alarms
expect_status 0 "$REPRISE" calls --json count trace
cp "$STDOUT" list
expect_json 'all(.result == .arguments.n + 1) and (map(.place) | unique | length) == length' list
expect_json "map(select(.arguments.n >= 0)) | group_by(.thread) |
    length == 8 and all(map(.arguments.n) == [range($TIMES)])" list
expect_equal "$(awk '$2' alarms | sort)" "$(jq -r 'map(select(.arguments.n < 0)) |
    group_by(.process)[] | "\(.[0].process) \(length)"' list | sort)"

REPRISE_CUT_FINELY=1 expect_status 0 "$PROGRAMS/reprise-failpoints" calls --json count trace
expect_same list "$STDOUT"
REPRISE_CUT_FINELY=1 REPRISE_FAILPOINT=piece:2:fail \
    expect_status 0 "$PROGRAMS/reprise-failpoints" calls --json count trace
expect_same list "$STDOUT"

late=$(jq -c 'map(select(.arguments.n == 1777)) | last' list)
process=$(jq .process <<<"$late")
expect_debug -g "$(jq -r .place <<<"$late")" trace <<END
> backtrace 1
^#0  count \(n=(n@entry=)?1777\)
> when-tid
: $(jq .thread <<<"$late")$
END

# A part starts from a snapshot.
REPRISE_SNAPSHOTS=20:1 expect_status 0 "$PROGRAMS/reprise-failpoints" index trace
expect_status 0 "$REPRISE" calls -p "$process" --from "$(jq -r .place <<<"$late")" --json count trace
expect_equal "$(jq -c "map(select(.process == $process)) | .[index($late):]" list)" "$(jq -c . "$STDOUT")"

# All wait for the first one's result, and so go to disk.
expect_status 0 "$REPRISE" record -o deep "$PROGRAMS/callees" deep 60000
expect_status 0 "$REPRISE" calls depth deep
seq 60000 -1 0 | awk '{ print "depth(n=" $1 ") = " $1 + 1 }' >expected
cut -d' ' -f3- "$STDOUT" >actual
expect_same expected actual
