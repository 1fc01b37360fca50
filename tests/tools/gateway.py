"""A gateway on loopback in front of a test's server. It records requests, and injects faults.

    python -m tests.tools.gateway [CERTIFICATE_AND_KEY.pem]

It forwards each request with its own Host header, so signatures hold, and also serves as a forward
proxy. The first line printed is its URL, and its https URL if it has a certificate.
POST /_setup takes the arguments of ``Plan`` as JSON. GET /_stats returns the requests since the
last call, each as its method, target, headers and fault.
"""

import http.client
import json
import random
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from .slow_s3 import Server

RANDOM_FAULTS = ["500", "503", "429", "reset", "stall", "cut"]
_HOP_HEADERS = ("connection", "keep-alive", "transfer-encoding", "expect")


class Plan:
    """``faults`` maps a request's number, from 1, to a fault; "N+" covers all from N. A share
    ``fault_rate`` of the other requests gets each of RANDOM_FAULTS in turn. A fault is one of:

    a status, or a list of a status, a body and headers
    reset       the connection is closed with no reply
    stall       there is no reply until the client hangs up
    cut         the connection is closed halfway through the body
    unsized     the body has no length, and ends with the connection;  unsized-cut  halfway
    chunked     the body comes in chunks
    corrupt     the body's last byte is wrong
    no-ranges   the Range header is dropped
    """

    def __init__(self, upstream, faults=None, fault_rate=0):
        self.port, self.faults, self.fault_rate = urlsplit(upstream).port, faults or {}, fault_rate
        self.random, self.lock = random.Random(1), threading.Lock()
        self.log, self.number, self.injected = [], 0, 0

    def fault_for(self, method, target, headers):
        with self.lock:
            self.number += 1
            fault = self.faults.get(str(self.number))
            for when, lasting in self.faults.items():
                if not fault and when.endswith("+") and int(when[:-1]) <= self.number:
                    fault = lasting
            if not fault and self.random.random() < self.fault_rate:
                fault = RANDOM_FAULTS[self.injected % len(RANDOM_FAULTS)]
                self.injected += 1
            self.log.append([method, target, {k.lower(): v for k, v in headers.items()}, fault])
        return fault or ""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/_setup":
            Handler.plan = Plan(**json.loads(sent))
            return self.reply(200, b"", {})
        plan = Handler.plan
        if self.path == "/_stats":
            log, plan.log = plan.log, []
            return self.reply(200, json.dumps(log).encode(), {})
        fault = plan.fault_for(self.command, self.path, self.headers)
        if isinstance(fault, list):
            return self.reply(fault[0], fault[1].encode(), fault[2])
        if fault.isdigit():
            return self.reply(int(fault), b"", {})
        if fault == "stall":
            self.rfile.read(1)
        self.close_connection = fault in ("reset", "stall", "cut", "unsized", "unsized-cut")
        if fault not in ("reset", "stall"):
            self.reply(*self.forward(plan.port, sent, fault), fault)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

    def forward(self, port, sent, fault):
        dropped = (*_HOP_HEADERS, *["range", "x-ms-range"] * (fault == "no-ranges"))
        headers = {k: v for k, v in self.headers.items() if k.lower() not in dropped}
        target = self.path if self.path.startswith("/") else "/" + self.path.split("/", 3)[3]
        upstream = http.client.HTTPConnection("127.0.0.1", port)
        try:
            upstream.request(self.command, target, sent or None, headers)
            reply = upstream.getresponse()
            headers = {k.lower(): v for k, v in reply.getheaders() if k.lower() not in _HOP_HEADERS}
            return reply.status, reply.read(), headers
        finally:
            upstream.close()

    def reply(self, status, body, headers, fault=""):
        headers = {"content-length": len(body), **headers}
        if fault in ("unsized", "unsized-cut", "chunked") and self.command != "HEAD":
            del headers["content-length"]
        if fault == "chunked":
            headers["transfer-encoding"] = "chunked"
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        elif fault == "corrupt":
            body = body[:-1] + bytes([body[-1] ^ 1])
        elif fault.endswith("cut"):
            body = body[: len(body) // 2]
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    plain = Server(("127.0.0.1", 0), Handler)
    urls = [f"http://127.0.0.1:{plain.server_address[1]}"]
    if sys.argv[1:]:
        secure, context = Server(("127.0.0.1", 0), Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[1])
        secure.socket = context.wrap_socket(secure.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=secure.serve_forever, daemon=True).start()
        urls.append(f"https://127.0.0.1:{secure.server_address[1]}")
    print(*urls, flush=True)
    plain.serve_forever()
