#!/bin/sh
# strace follows a process tree, with and without its seccomp filter, and injects a failure.
# needs: strace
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
strace -o log -e inject=mkdir:error=EROFS mkdir folder 2>&1 | grep 'Read-only'
[ ! -e folder ]
