"""Answers each request with its path."""
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Echo(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(f"{self.path};".encode())


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Echo).serve_forever()
