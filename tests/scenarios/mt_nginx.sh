#!/bin/sh
# Serves a file from two nginx workers on a Unix socket, reloads them, and shuts down gracefully.
# needs: nginx-light curl
# counters: soft pmu
set -e
PATH=$PATH:/usr/sbin
mkdir site
head -c 300000 /dev/urandom >site/data
cat >nginx.conf <<EOF
daemon off;
user $(id -un) $(id -gn);
worker_processes 2;
pid nginx.pid;
events {}
http {
    access_log off;
    sendfile on;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    limit_conn_zone \$server_name zone=shared:64k;
    server {
        listen unix:$PWD/socket;
        server_name test;
        limit_conn shared 10;
        root site;
        location /worker { return 200 "\$pid\n"; }
    }
}
EOF
get() {
    curl -q -sf --noproxy '*' --unix-socket socket "http://test/$1"
}
nginx -p "$PWD" -c nginx.conf -e errors &
server=$!
trap 'kill $server' EXIT
until first=$(get worker); do
    kill -0 $server
    sleep 0.1
done
get data | cmp - site/data
kill -HUP $server
while kill -0 "$first" 2>/dev/null; do sleep 0.1; done
echo "$first $(get worker)"
trap - EXIT
kill -QUIT $server
wait $server
