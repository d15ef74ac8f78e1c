#!/bin/sh
# Runs a set-user-id program, which takes effect when root records it, and then overwrites it.
set -e
[ "$(id -u)" = 0 ] || exit 77
install -o 65534 -m 4755 /usr/bin/id subject
if findmnt -n -o OPTIONS -T . | grep -qw nosuid || grep -q 'NoNewPrivs:.1' /proc/self/status; then
    exit 77
fi
test "$(./subject -u)" = 65534
cat /bin/echo >subject
./subject $$
