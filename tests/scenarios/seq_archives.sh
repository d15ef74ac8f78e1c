#!/bin/sh
# Pack random data with tar, gzip and bzip2, and get it back.
# needs: bzip2
set -e
export LC_ALL=C
mkdir folder
head -c 30000 /dev/urandom | od -An -tu2 >folder/data
ln -s data folder/link
tar -czf folder.tar.gz folder
gunzip <folder.tar.gz | bzip2 >folder.tar.bz2
mv folder original
tar -xvvjf folder.tar.bz2 --full-time
diff -r original folder
cksum folder.tar.*
