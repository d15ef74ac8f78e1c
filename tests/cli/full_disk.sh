#!/bin/bash
# A disk that fills, with the store and the cache on it too, costs only the rest of the recording.
source "$TESTS/durable_lib.sh"

if [[ ! ${1-} ]]; then
    unshare -Urm true 2>/dev/null || skip "user namespaces are not available"
    exec unshare -Urm bash "$0" in-namespace
fi

mkdir disk
for size in 4k 8k 200k 2m 4m 8m; do
    mount -t tmpfs -o size=$size tmpfs disk
    # shellcheck disable=SC2016 # The recorded shell expands it.
    expect_error 'No space left' env "$MARK" REPRISE_TRACE_DIR=disk XDG_CACHE_HOME="$PWD/disk" \
        "$REPRISE" record sh -c 'date +%N; exec "$PROGRAMS/endurance" megabytes 1000'
    cp "$STDOUT" output
    await no_process_is_marked
    [[ ! -e disk/sh-0 ]] || expect_incomplete disk/sh-0 output
    [[ $size != 8m ]] || expect_same output "$STDOUT"

    mount -o remount,size=100m disk
    expect_status 0 env REPRISE_TRACE_DIR=disk "$REPRISE" record -o disk/later sh -c 'date +%N'
    expect_replay disk/later
    umount disk
done
