"""Usage: load.py PORT redis|http

Sends requests to a server on loopback from several threads, and checks each answer. It adds a line
to the file "beats" for every 20, exits 1 at the first failure, and exits 0 at SIGTERM.
"""
import itertools
import os
import signal
import socket
import sys
import threading
import traceback

PORT, PROTOCOL = int(sys.argv[1]), sys.argv[2]


def ask(request: str, end: bytes) -> bytes:
    with socket.create_connection(("127.0.0.1", PORT), timeout=60) as server:
        server.sendall(request.encode())
        answer = b""
        while not answer.endswith(end):
            more = server.recv(4096)
            assert more, f"the answer ends early: {answer!r}"
            answer += more
        return answer


def send_requests(client: int) -> None:
    for count in itertools.count(1):
        if PROTOCOL == "redis":
            assert ask(f"incr client{client}\r\n", b"\n") == f":{count}\r\n".encode()
        else:
            answer = ask(f"GET /{client}/{count} HTTP/1.0\r\n\r\n", b";")
            assert b" 200 " in answer and answer.endswith(f"\n/{client}/{count};".encode())
        if count % 20 == 0 and client == 0:
            with open("beats", "a") as beats:
                print(count, file=beats)
        threading.Event().wait(0.002)


def give_up(failure: threading.ExceptHookArgs) -> None:
    traceback.print_exception(failure.exc_value)
    os._exit(1)


threading.excepthook = give_up
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
for number in range(3):
    threading.Thread(target=send_requests, args=(number,), daemon=True).start()
signal.sigwait([signal.SIGTERM])
os._exit(0)
