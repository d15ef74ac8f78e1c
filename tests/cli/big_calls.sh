#!/bin/bash
# needs: python3
# No command holds all that one call has moved.
# slow: yes
source "$TESTS/lib.sh"

python3 -c 'open("text", "wb").write("".join(f"{n} €😀{n * 37:x>900}\n" for n in range(56000)).encode()[:48 << 20])'

# A slow run gets a snapshot, whose pool is a small part of this limit.
(ulimit -d $((512 << 10)) && expect_small "$REPRISE" record -o trace "$PROGRAMS/big_calls")
cat text text | cmp - out
mv err sums
expect_small "$REPRISE" replay trace
cat text text | cmp - out
expect_equal "$(grep -v ^reprise: sums)" "$(grep -v ^reprise: err)"

expect_small "$REPRISE" output --raw --fd 1 trace
cat text text | cmp - out
expect_small "$REPRISE" output --json --fd 1 trace
python3 -c 'import json, sys
sys.exit([call["data"] for call in json.load(open("out"))] != [open("text", encoding="utf-8").read()] * 2)'
expect_small "$REPRISE" dump -v trace
expect_match "^ *output_data stream=1 size=$((48 << 20)) \"0 " out
event=$(awk '/ pread64\(.* = 50331648/ { print $1 }' out)
expect_small "$REPRISE" dump -v --json --from "$event" --to "$event" trace
python3 -c 'import json, sys
sys.exit(bytes.fromhex(json.load(open("out"))[0]["effects"][0]["hex"]) != open("text", "rb").read())'
expect_small "$REPRISE" ps trace
expect_small "$REPRISE" verify trace
expect_small "$REPRISE" timeline -o timeline.json trace
