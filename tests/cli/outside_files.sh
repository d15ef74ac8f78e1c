#!/bin/bash
# needs: sqlite3
# Mapped files that a process outside the recording opens or changes.
source "$TESTS/lib.sh"

mkfifo ready go

# Usage: when_ready STATE COMMAND...
# Runs it outside the recording, once the process that `ready` names is in that state.
when_ready() {
    {
        read -r pid <ready
        until [[ $(<"/proc/$pid/stat") == *") $1 "* ]]; do
            sleep 0.01
        done
        "${@:2}"
        echo >go
    } &
}

# Usage: insert WHO
insert() {
    echo '.timeout 60000'
    echo 'pragma synchronous = off;'
    for i in $(seq 20); do
        echo "insert into t values('$1', $i);"
    done
}

# One writer comes and goes while the program waits, and another works beside it.
sqlite3 db 'pragma journal_mode = wal; create table t(who, number)' >/dev/null
insert early >early.sql
insert beside >beside.sql
{
    echo 'select count(*) from t;'
    echo ".shell echo \$PPID >ready; read x <go"
    insert recorded
    echo 'select count(*) >= 40, group_concat(who) from t;'
} >recorded.sql
write_twice() {
    sqlite3 db <early.sql
    { sqlite3 db <beside.sql; echo >finished; } &
}
mkfifo finished
when_ready S write_twice
expect_status 0 "$REPRISE" record -o wal sqlite3 db '.read recorded.sql'
read -r _ <finished
expect_match '^1\|early,' "$STDOUT"
expect_replay wal
expect_equal ok "$(sqlite3 db 'pragma integrity_check')"
expect_equal 60 "$(sqlite3 db 'select count(distinct who || number) from t')"

# With no outsider, nothing is guarded.
expect_status 0 "$REPRISE" record -o alone sh -c 'sqlite3 db "select 1 from t limit 1" \
    ".shell sqlite3 db <early.sql" "select count(*) from t"'
expect_status 0 "$REPRISE" dump alone
expect_no_match ' access at ' "$STDOUT"

# A library is rebuilt in place.
echo 'const char *version(void) { return VERSION; }' >library.c
gcc -shared -fPIC -DVERSION='"old"' library.c -o libversion.so
gcc -shared -fPIC -DVERSION='"new"' library.c -o new.so
cat >user.c <<'END'
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
const char *version(void);
int main(int argc, char **argv) {
    volatile char *data = mmap(0, 4096, PROT_READ, MAP_PRIVATE, open("data", O_RDONLY), 0);
    printf("%s %c\n", version(), *data);
    dprintf(open("ready", O_WRONLY), "%d\n", getpid());
    if (argc > 1)
        while (*data == 'a')
            continue;
    read(open("go", O_RDONLY), &argc, 1);
    printf("%s %c\n", version(), *data);
    _exit(fflush(stdout));
}
END
gcc -w user.c -o user -L. -lversion -Wl,-rpath,"$PWD",-z,now
change() {
    printf b 1<>data
    cp new.so libversion.so
}
printf a >data
when_ready S change
expect_status 0 "$REPRISE" record -o rebuilt ./user
expect_equal $'old a\nnew b' "$(<"$STDOUT")"
expect_replay rebuilt

# An outsider attaches a segment of the program's.
cat >segment.c <<'END'
#include <fcntl.h>
#include <stdio.h>
#include <sys/shm.h>
#include <unistd.h>
int main(int argc, char **argv) {
    int id = shmget(ftok("segment.c", 1), 4096, IPC_CREAT | 0600);
    volatile int *word = shmat(id, 0, 0);
    if (argc > 1)
        return *word = 42, shmctl(id, IPC_RMID, 0);
    dprintf(open("ready", O_WRONLY), "%d\n", getpid());
    read(open("go", O_RDONLY), &argc, 1);
    printf("%d\n", *word);
}
END
gcc -w segment.c -o segment
when_ready S ./segment store
expect_status 0 "$REPRISE" record -o attached ./segment
expect_equal 42 "$(<"$STDOUT")"
expect_replay attached

# A change that a running program sees comes too late. It runs on, and the trace says where it ends.
printf a >data
when_ready R sh -c 'printf b 1<>data'
status=0
"$REPRISE" record -o late ./user spin >"$STDOUT" 2>"$STDERR" || status=$?
expect_equal $'new a\nnew b' "$(<"$STDOUT")"
if ((status == 0)); then # It fell between two runs of the thread.
    expect_replay late
else
    expect_match "trace ends at event [0-9]+, since a process outside .* changed $PWD/data" "$STDERR"
    expect_status 3 "$REPRISE" verify late
    "$REPRISE" replay late >"$STDOUT" 2>"$STDERR" || true
    expect_match 'replay matched' "$STDERR"
fi
