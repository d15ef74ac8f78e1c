#!/bin/bash
# needs: python3
# The port of `debug -s` serves its owner and root, and others only with --any-user.
source "$TESTS/gdb_lib.sh"
((EUID == 0)) || skip "only root can act as other users"

cp "$REPRISE" .
chown -R 65534:65534 "$SCRATCH"
REPRISE=$PWD/as-owner
cat >as-owner <<'END'
#!/bin/sh
exec setpriv --reuid 65534 --regid 65534 --clear-groups ./reprise "$@"
END
chmod +x as-owner

# Usage: ask USER ADDRESS [leave]
# Prints whether the server answered. With "leave" it sends a packet and closes at once.
ask() {
    setpriv --reuid "$1" --regid "$1" --clear-groups /usr/bin/python3 -I - "$port" "${@:2}" <<'END'
import socket, sys
with socket.create_connection((sys.argv[2], int(sys.argv[1])), 60) as server:
    try:
        server.sendall(b"$?#3f")
        print("left" if sys.argv[3:] else "served" if server.recv(1) else "refused")
    except ConnectionError:
        print("refused")
END
}

addresses=(127.0.0.1)
[[ ! -e /proc/net/tcp6 ]] || addresses+=(::ffff:127.0.0.1)
expect_status 0 "$REPRISE" record true

start_server -k
for address in "${addresses[@]}"; do
    expect_equal refused "$(ask 65533 "$address")"
    expect_equal served "$(ask 65534 "$address")"
    expect_equal served "$(ask 0 "$address")"
done
expect_equal 1 "$(grep -c 'refused a connection from user 65533; --any-user' server.log)"
kill "$server"

# A stranger does not use up the one connection, even if its socket is closed by the time that the
# server looks.
start_server
read -r serving <"/proc/$server/task/$server/children" || true
kill -STOP "$serving"
expect_equal left "$(ask 65533 127.0.0.1 leave)"
kill -CONT "$serving"
expect_equal refused "$(ask 65533 127.0.0.1)"
expect_equal served "$(ask 65534 127.0.0.1)"
wait "$server"

start_server --any-user
expect_equal served "$(ask 65533 127.0.0.1)"
wait "$server"
expect_error 'any-user needs -s PORT' "$REPRISE" debug --any-user
