# shellcheck shell=bash
# For scripts that run reprise as an ordinary user, who finds it as ./reprise.
source "$TESTS/lib.sh"

cp "$REPRISE" .
((EUID != 0)) || chown -R 65534:65534 "$SCRATCH"
# Root would pass over a cache in that user's folder, for the one in its real home.
mkdir -p "$XDG_CACHE_HOME"
chown "$EUID" "$XDG_CACHE_HOME"

# Usage: as_user [NAME=VALUE...] COMMAND...
# The user is nobody if the test runs as root. The environment has nothing else but PATH.
as_user() {
    local drop=()
    ((EUID != 0)) || drop=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    "${drop[@]}" env -i PATH=/usr/bin:/bin "$@"
}
