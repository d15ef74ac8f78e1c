#!/bin/sh
# Let two SQLite processes write to and read from one database in WAL mode through its shared-memory index.
# counters: soft pmu
# needs: sqlite3
# slow: lanes snapshots
set -e
[ "${1-}" != prepare ] || exit 0
export LC_ALL=C
export HOME="$PWD"
sql() { sqlite3 -init /dev/null -batch -bail -cmd '.timeout 60000' log.db "$@"; }
[ "$(sql 'PRAGMA journal_mode = WAL')" = wal ]
sql 'CREATE TABLE entry(id INTEGER PRIMARY KEY, who TEXT, seen INT, salt INT)'
mkfifo ready.a ready.b
for who in a b; do
    {
        echo 'PRAGMA synchronous = NORMAL;'
        echo 'SELECT count(*) FROM entry;'
        # Both connections are open before either starts to write.
        if [ "$who" = a ]; then
            echo '.system timeout 60 sh -c "echo > ready.a; cat ready.b"'
        else
            echo '.system timeout 60 sh -c "cat ready.a; echo > ready.b"'
        fi
        for n in $(seq 60); do
            echo "BEGIN IMMEDIATE; INSERT INTO entry SELECT NULL, '$who', count(*), random() FROM entry; COMMIT;"
            echo "SELECT $n, count(*) FROM entry, generate_series(1, 2000);"
        done
    } > "$who.sql"
done
trap wait EXIT
sql < a.sql > a.out &
first=$!
sql < b.sql > b.out &
second=$!
wait "$first"
wait "$second"
[ "$(sql 'SELECT count(*) FROM entry WHERE seen = id - 1')" -eq 120 ]
[ "$(sql 'PRAGMA integrity_check')" = ok ]
sql "SELECT group_concat(who, ''), max(salt) FROM (SELECT * FROM entry ORDER BY id)"
cksum a.out b.out
