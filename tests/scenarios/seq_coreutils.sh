#!/bin/sh
# Shuffle, split, sort and compare data through coreutils pipelines, one of them cut short by SIGPIPE.
set -e
[ "${1-}" != prepare ] || exit 0
export LC_ALL=C
seq 1 20000 > ordered
shuf ordered > shuffled
split -n l/4 shuffled part.
cat part.* | sort -n --parallel=1 | tee sorted | sha256sum > got
sha256sum < ordered > want
[ "$(cat got)" = "$(cat want)" ]
[ "$(tac sorted | head -n 1)" = 20000 ]
[ "$(yes | head -n 5000 | uniq -c | tr -d ' ')" = 5000y ]
dd if=/dev/urandom of=blob bs=4096 count=16 iflag=fullblock status=none
cp -p blob copy
ln copy hard
ln -s hard soft
base64 soft | base64 -d > decoded
[ "$(cksum < decoded)" = "$(cksum < blob)" ]
truncate -s 1M copy
[ "$(stat -c '%h %s' hard)" = '2 1048576' ]
tmp=$(mktemp -d ./dir.XXXXXX)
mv part.* "$tmp"
[ "$(cat "$tmp"/* | wc -l)" -eq 20000 ]
du -s "$tmp"
rm -r "$tmp"
head -n 8 shuffled | paste -s -d ,
md5sum blob
stat -c 'inode %i modified %y' blob
echo "pid $$ at $(date +%s.%N)"
