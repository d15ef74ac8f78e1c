#!/bin/bash
# Root shares no store or cache with a user, and leaves nothing in that user's way.
source "$TESTS/user_lib.sh"

((EUID == 0)) || skip 'only root can act as two users'
unshare --mount true || skip "root's own home cannot be replaced here"

# Usage: as_root NAME=VALUE... COMMAND...
as_root() {
    # shellcheck disable=SC2016
    unshare --mount sh -c 'mount --bind own ~root && exec env -i PATH=/usr/bin:/bin "$@"' - "$@"
}
mkdir own
cp "$PROGRAMS/many_files" .
as_user mkdir home
user=(HOME="$PWD/home")

for state in fresh used; do
    echo "root's secret" >secret
    find home -printf '%p %u %s %T@\n' >before
    expect_status 0 as_root "${user[@]}" ./reprise record ./many_files secret
    expect_status 0 as_root "${user[@]}" ./reprise replay
    find home -printf '%p %u %s %T@\n' >after
    expect_same before after
    expect_status 0 as_user "${user[@]}" ./reprise record echo $state
done

# A folder that is named outright gets the trace, which is private, and nothing else.
user+=(REPRISE_TRACE_DIR="$PWD/home/new/traces")
for state in fresh used; do
    expect_status 0 as_root "${user[@]}" ./reprise record ./many_files secret
    [[ $state == fresh ]] || expect_status 0 as_user "${user[@]}" ./reprise replay
    expect_status 0 as_user "${user[@]}" ./reprise record true
    as_user grep -rls "root's secret" home >readable || true
    expect_no_match . readable
done

# Nor are a store and a cache used if anyone can write them.
mkdir -p open/.store open/reprise
chmod 777 open/.store open/reprise
expect_status 0 env REPRISE_TRACE_DIR="$PWD/open" XDG_CACHE_HOME="$PWD/open" ./reprise record ls
expect_equal '' "$(find open/.store open/reprise -mindepth 1)"
