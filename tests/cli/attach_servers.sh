#!/bin/bash
# Real servers are attached to and let go under load. No request fails, and every trace replays.
# ROUNDS says how often, and SERVERS which of redis, nginx, python, go, node and java.
# needs: redis-server nginx-light python3
# timeout: 3000
source "$TESTS/attach_lib.sh"

start_redis() {
    exec redis-server --bind 127.0.0.1 --port "$port" --save ''
}

start_nginx() {
    cat >nginx.conf <<END
daemon off; worker_processes 2; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:$port reuseport; return 200 "\$uri;"; }
}
END
    PATH=$PATH:/usr/sbin exec nginx -e stderr -p "$PWD" -c nginx.conf
}

start_python() {
    exec /usr/bin/python3 "$TESTS/servers/echo.py" "$port"
}

start_go() {
    GOCACHE=$SCRATCH/go GOPROXY=off go build -o echo "$TESTS/servers/echo.go"
    exec ./echo "$port"
}

start_node() {
    exec node "$TESTS/servers/echo.js" "$port"
}

start_java() {
    exec java "$TESTS/servers/Echo.java" "$port"
}

is_listening() {
    (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null
}

# Each of nginx's processes has its turn, beginning with a worker.
choose_target() {
    local family
    read -ra family <<<"$(cat "/proc/$server/task/$server/children") $server"
    target=${family[(round - 1) % ${#family[@]}]}
}

trap 'kill ${load-} ${server-} 2>/dev/null || true' EXIT
require_attaching
for name in ${SERVERS:-redis nginx}; do
    mkdir "$SCRATCH/$name"
    cd "$SCRATCH/$name"
    port=$(/usr/bin/python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    "start_$name" >server.log 2>&1 &
    server=$!
    await is_listening
    /usr/bin/python3 "$TESTS/servers/load.py" "$port" "$([[ $name == redis ]] && echo redis || echo http)" &
    load=$!
    await_beats beats
    for ((round = 1; round <= ${ROUNDS:-2}; round++)); do
        choose_target
        before=$(settings_of "$target")
        attach "$target" trace
        await_beats beats
        let_go "$target" trace
        expect_equal "$before" "$(settings_of "$target")"
        expect_whole trace
        if [[ $name != nginx || $target != "$server" ]]; then
            expect_info '.events > 100' trace
        fi
        rm -r trace
    done
    await_beats beats
    kill "$load"
    wait "$load"
    kill "$server"
    wait "$server" || true
    echo "$name: $((round - 1)) rounds, and no request has failed"
done
