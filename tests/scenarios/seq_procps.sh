#!/bin/sh
# Read the state of this shell and of the machine from /proc.
# needs: procps
set -e
export LC_ALL=C
ps -o pid,ppid,stat,rss,comm -p $$ | grep "^ *$$ "
free
ls -l /proc/self/fd/
