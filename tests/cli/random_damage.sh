#!/bin/bash
# timeout: 1800
# verify places every flipped bit and truncation, and no other command crashes, hangs or shows what
# the program did not print. $DAMAGES sets how many are tried.
source "$TESTS/durable_lib.sh"

# shellcheck disable=SC2016 # The recorded shell expands it.
expect_status 0 "$REPRISE" record -o trace sh -c 'date +%N; "$PROGRAMS/endurance" megabytes 3; date +%N'
cp "$STDOUT" output
rm -r "$REPRISE_TRACE_DIR"
expect_status 0 "$REPRISE" pack trace
chmod -R u+w trace
mapfile -t packed < <(find trace/packed trace/sources trace/debug -type f -size +0 | sort)
stored=(trace/file-*)

# Usage: flip FILE OFFSET BIT
flip() {
    local byte
    byte=$(od -An -tu1 -j "$2" -N 1 "$1")
    printf '%b' "\\0$(printf %o $((byte ^ 1 << $3)))" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

for ((round = 0; round < ${DAMAGES:-42}; round++)); do
    draw ${#stored[@]} && files=("${stored[drawn]}")
    draw ${#packed[@]} && files+=("${packed[drawn]}")
    files+=(trace/{header,summary,packed,events,events})
    file=${files[round % ${#files[@]}]}
    cp "$file" intact
    draw "$(stat -c %s "$file")" && offset=$drawn
    if ((round % 3 == 0)); then
        truncate -s "$offset" "$file"
    else
        draw 8 && flip "$file" "$offset" "$drawn"
    fi

    expect_status 1 "$REPRISE" verify trace
    report=$(<"$STDERR")
    [[ $report =~ "$file is damaged at offset "([0-9]+) ]] || fail "for $file: $report"
    reported=${BASH_REMATCH[1]}
    # The report has the start of the frame or span. The small files are checked as one.
    reach=$((1 << 16)) && [[ $file != trace/events ]] || reach=$((2 << 20))
    [[ $file =~ /(header|summary|packed)$ ]] ||
        ((reported <= offset && offset < reported + reach)) ||
        fail "for offset $offset: $report"

    if [[ $file =~ ^trace/(packed|sources|debug) ]]; then
        expect_status 0 timeout 60 "$REPRISE" replay trace
    else
        expect_error "$file is damaged" timeout 60 "$REPRISE" replay trace
    fi
    expect_prefix "$STDOUT" output
    for command in dump info; do
        timeout 60 "$REPRISE" $command trace >/dev/null 2>&1 || expect_equal 125 $?
    done
    cp intact "$file"
done
expect_status 0 "$REPRISE" verify trace
