#!/bin/bash
# needs: zip unzip
# Any copy of a trace is a trace, whatever becomes of its links, modes, times and hidden files.
source "$TESTS/lib.sh"

# shellcheck disable=SC2016 # The recorded shell expands it.
expect_status 0 "$REPRISE" record sh -c 'date +%N; "$PROGRAMS/memory_file_views"; ls /proc'
cp "$STDOUT" output
cd "$REPRISE_TRACE_DIR"
copies=$SCRATCH/work/copies
mkdir -p "$copies"/{tar,zip,cp,upload/sh-0,'with spaces é'}
tar -c sh-0 | tar -xC "$copies/tar"
zip -qr "$TMPDIR/trace.zip" sh-0
unzip -q "$TMPDIR/trace.zip" -d "$copies/zip"
cp -r sh-0 "$copies/cp"
cp -a sh-0 "$copies/with spaces é"
find sh-0 -type f -size +0 -exec install -D -m 644 {} "$copies/upload/{}" \;
touch -d @0 "$copies"/upload/sh-0/*
touch "$copies"/upload/sh-0/{.DS_Store,._events,Thumbs.db}
cd "$SCRATCH/work"
rm -r "$REPRISE_TRACE_DIR" "$XDG_CACHE_HOME"

for copy in copies/*/sh-0; do
    expect_status 0 "$REPRISE" verify "$copy/"
    expect_status 0 "$REPRISE" replay "$copy"
    expect_same output "$STDOUT"
done

# What an archive unpacks to is often the folder above the trace.
expect_error 'copies/zip is not a trace; did you mean copies/zip/sh-0' "$REPRISE" replay copies/zip
expect_error 'trace.zip is not a trace.*unpack' "$REPRISE" replay "$TMPDIR/trace.zip"

# A trace can be copied while it is being recorded.
rm copies/cp/sh-0/summary
truncate -s -1 copies/cp/sh-0/events
expect_status 3 "$REPRISE" replay copies/cp/sh-0

# Shared and removable disks are often mounted so.
if unshare -Urm true 2>/dev/null; then
    # shellcheck disable=SC2016
    expect_status 0 unshare -Urm sh -ec 'mount --bind copies copies
        mount -o remount,bind,ro,noexec copies
        "$REPRISE" replay copies/tar/sh-0'
    expect_same output "$STDOUT"
fi
