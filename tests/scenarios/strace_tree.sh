#!/bin/sh
# strace follows a process tree, with and without its seccomp filter, and injects a failure.
# needs: strace
# slow: lanes snapshots
set -e
[ "${1-}" != prepare ] || exit 0
for mode in -f '-f --seccomp-bpf'; do
    # shellcheck disable=SC2086 # It may be two words.
    strace $mode -ttt -e trace=execve,write -o log sh -c '/bin/echo one | cat; /bin/echo two'
    [ "$(grep -c 'write(1, "' log)" = 3 ]
    [ "$(grep -c 'exited with 0' log)" = 4 ]
    grep -q 'SIGCHLD {si_signo=SIGCHLD, si_code=CLD_EXITED' log
    cat log
done
# These calls are also the recorder's own business: leaving a handler, and the first after an exec.
strace -f --seccomp-bpf -e trace=rt_sigreturn,mmap -o log sh -c 'trap "echo caught" USR1; kill -USR1 $$'
grep 'rt_sigreturn(' log
strace -o log -e inject=mkdir:error=EROFS mkdir folder 2>&1 | grep 'Read-only'
[ ! -e folder ]
