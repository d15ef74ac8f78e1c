#!/bin/bash
# needs: gdb
# What every gdb must do, with XML or without: the walk from a crash, `info proc`, programs that were
# started through their loader, and MI.
source "$TESTS/clients_lib.sh"

record_corruption
expect_debug --crash <<'END'
> print $xmm0.v2_int64
= \{
> print (int)strlen("four")
= 4$
> watch -l of->balance
> reverse-continue
16.*to->name\[i\] = name\[i\];
> bt 2
#1 .* in renamer
> info threads
^\* 2 .*corruption
> writes account.balance
^5 writes
END

expect_status 0 "$REPRISE" debug --crash -i=mi -- -nx <<<'-stack-info-frame'
expect_match '^\^done,frame=.*func="audit"' "$STDOUT"

# A failing exit is shown in the thread that called it.
cat >leaver.c <<'END'
#include <pthread.h>
#include <stdlib.h>
void *leave(void *status) { exit(3); }
int main(void) { pthread_t other; pthread_create(&other, 0, leave, 0); pthread_join(other, 0); }
END
gcc -g -pthread leaver.c -o leaver
expect_status 3 "$REPRISE" record ./leaver
expect_debug --crash <<<$'> backtrace\n in leave '

# A library that has changed is read from the trace.
echo '__thread int own = 5; int twice(int n) { return 2 * n; }' >twice.c
gcc -g -shared -fPIC twice.c -o libtwice.so
cat >wander.c <<'END'
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>
int twice(int);
__thread int mine = 7;
void here(void) {}
int main(void) {
    int start = open(".", O_RDONLY);
    here();
    chdir("deep/../deep/er");
    here();
    if (fork() == 0)
        return chdir("..") + twice(0);
    wait(0);
    chdir("nowhere");
    here();
    fchdir(dup(start));
    here();
    return twice(0);
}
END
gcc -g wander.c -o wander -L. -ltwice -Wl,-rpath,"$PWD"
mkdir -p deep/er
expect_status 0 "$REPRISE" record -o through /lib64/ld-linux-x86-64.so.2 ./wander
expect_status 0 "$REPRISE" record ./wander first second
echo 'int other;' | gcc -shared -x c - -o libtwice.so
expect_debug <<END
> break here
> continue
> info proc all
^cmdline = './wander first second *'
^cwd = '$PWD'
^exe = '$PWD/wander'
r-xp .*/wander
\[stack\]
^Name:.wander
^Threads:.1
^Exec file: wander
> continue
> info proc cwd
^cwd = '$PWD/deep/er'
> continue
> info proc cwd
^cwd = '$PWD/deep/er'
> continue
> info proc cwd
^cwd = '$PWD'
> break twice
> continue
twice \(n=0\) at twice.c
END
child=$("$REPRISE" ps --json | jq '[.. | objects | .pid // empty] | last')
expect_debug -e -p "$child" <<END
> info proc cwd
^cwd = '$PWD/deep'
END

expect_debug through <<'END'
> set breakpoint pending on
> break here
> continue
> bt
#1 .* in main \(\) at wander.c:9
> delete
> break twice
> continue
twice \(n=0\) at twice.c
END
# Without XML, gdb does not know that the program has thread-local storage.
[[ $(gdb --configuration) == *--without-expat* ]] || expect_debug -e through <<'END'
> print mine + own
= 12$
END
