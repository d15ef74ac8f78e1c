#!/bin/bash
# Programs that stretch the supervisor's rights also record and replay for a user who has none.
source "$TESTS/lib.sh"

cases=(memory_limits
    thread_robust_locks thread_leader_exit memory_file_views memory_other_process sys_seccomp
    sys_full_descriptors sys_own_view sys_undumpable sys_own_settings memory_locks
    sys_namespaces sys_chroot)
as_user=()
if ((EUID == 0)); then
    as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    chown -R 65534:65534 "$SCRATCH"
fi
cp "$REPRISE" .
for case in "${cases[@]}"; do
    cp "$PROGRAMS/$case" .
    status=0
    "${as_user[@]}" ./reprise record --counter soft -o "$case.trace" "./$case" >recorded 2>errors ||
        status=$?
    ((status != 77)) || continue
    ((status == 0)) || fail "$case ended with status $status: $(cat errors)"
    expect_no_match '^reprise: warning' errors
    expect_status 0 "${as_user[@]}" ./reprise replay "$case.trace"
    expect_same recorded "$STDOUT"
done
