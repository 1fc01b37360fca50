"""Serve a folder on loopback, and print its URL.

    python -m tests.tools.file_servers http|sftp|ftp|old-ftp FOLDER

SFTP and FTP take the user "reader", with PASSWORD. All three refuse whatever is named "denied".
SFTP and FTP hang up on all their clients when one asks about the name "hang-up".
On HTTP, a file whose name ends in ".encoded" is sent with ``Content-Encoding: gzip``.

old-ftp has no MLSD. Both FTP servers list these folders badly: "busy", "garbled", "unreadable" and
"aborted". If a folder has a file named LISTING, that is sent as its listing.
"""

import contextlib
import errno
import functools
import os
import socket
import socketserver
import sys
import threading
from http.server import SimpleHTTPRequestHandler

PASSWORD = "dummy-password"
_LAST_REPLIES = {
    "unreadable": "226 Transfer done (but failed to open directory).",  # as vsftpd says it
    "aborted": "426 Connection closed; transfer aborted.",
}


def announce(url, listener):
    print(f"{url}127.0.0.1:{listener.getsockname()[1]}", flush=True)


def serve_http():
    class Handler(SimpleHTTPRequestHandler):
        disable_nagle_algorithm = True

        def send_head(self):
            signed = "sig=dummy-signature" in self.path or self.headers["Authorization"]
            if "/denied" in self.path or ("/private" in self.path and not signed):
                return self.send_error(403)
            return super().send_head()

        def end_headers(self):
            if self.path.endswith(".encoded"):
                self.send_header("Content-Encoding", "gzip")
            super().end_headers()

        def log_message(self, *args):
            pass

    class Server(socketserver.ThreadingTCPServer):
        request_queue_size = 128

        def handle_error(self, request, client_address):
            """A client may hang up once it has what it wants."""

    server = Server(("127.0.0.1", 0), Handler)
    announce("http://", server.socket)
    server.serve_forever()


def serve_ftp(has_mlsd=True):
    import logging

    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.servers import FTPServer

    class Authorizer(DummyAuthorizer):
        def has_perm(self, username, perm, path=None):
            return "/denied" not in (path or "") and super().has_perm(username, perm, path)

    def listing_badly(command):
        def answer(self, path):
            name, given = os.path.basename(path), os.path.join(path, "LISTING")
            if name == "busy":
                self.respond("450 Requested file action not taken.")
            elif name == "garbled":
                self.push_dtp_data(b"what\r\n")
            elif name in _LAST_REPLIES:
                self.last_reply = _LAST_REPLIES[name]
                self.push_dtp_data(b"")
            elif os.path.exists(given):
                with open(given, "rb") as file:
                    self.push_dtp_data(file.read())
            else:
                command(self, path)

        return answer

    commands = {k: v for k, v in FTPHandler.proto_cmds.items() if has_mlsd or k != "MLSD"}

    class Handler(FTPHandler):
        proto_cmds = commands
        ftp_LIST, ftp_MLSD = map(listing_badly, (FTPHandler.ftp_LIST, FTPHandler.ftp_MLSD))
        last_reply = None

        def respond(self, reply, *args, **options):
            if self.last_reply and reply.startswith("226"):
                reply, self.last_reply = self.last_reply, None
            super().respond(reply, *args, **options)

        def ftp_CWD(self, path):
            if not path.endswith("/hang-up"):
                return super().ftp_CWD(path)
            for client in list(self.ioloop.socket_map.values()):
                if isinstance(client, Handler):
                    client.respond("421 Control connection timed out.")
                    client.close()

    logging.basicConfig(level=logging.CRITICAL)
    FTPHandler.authorizer, FTPHandler.auth_failed_timeout = Authorizer(), 0
    FTPHandler.authorizer.add_user("reader", PASSWORD, ".", perm="elrwfmd")
    server = FTPServer(("127.0.0.1", 0), Handler)
    announce("ftp://reader@", server.socket)
    server.serve_forever()


def serve_sftp():
    import logging

    import paramiko

    top, connections = os.path.realpath("."), []

    def answering(method):
        def call(self, path, *args):
            try:
                while path.endswith("/hang-up") and connections:
                    with contextlib.suppress(OSError):
                        connections.pop(0).shutdown(socket.SHUT_RDWR)
                if "/denied" in path:
                    raise OSError(errno.EACCES, path)
                return method(self, top + path, *args)
            except OSError as error:
                return paramiko.SFTPServer.convert_errno(error.errno)

        return call

    class Files(paramiko.SFTPServerInterface):
        @answering
        def list_folder(self, path):
            describe = paramiko.SFTPAttributes.from_stat
            return [describe(os.lstat(f"{path}/{name}"), name) for name in os.listdir(path)]

        @answering
        def stat(self, path):
            return paramiko.SFTPAttributes.from_stat(os.stat(path))

        @answering
        def open(self, path, flags, attributes):
            handle = paramiko.SFTPHandle()
            handle.readfile = open(path, "wb+" if flags & os.O_CREAT else "rb")  # noqa: SIM115
            handle.writefile = handle.readfile
            handle.stat = lambda: paramiko.SFTPAttributes.from_stat(os.stat(path))
            return handle

        @answering
        def mkdir(self, path, attributes):
            return os.mkdir(path) or paramiko.SFTP_OK

        @answering
        def posix_rename(self, path, new):
            return os.replace(path, top + new) or paramiko.SFTP_OK

        def canonicalize(self, path):
            return os.path.realpath(top + path)[len(top) :] or "/"

    class Door(paramiko.ServerInterface):
        def check_auth_password(self, username, password):
            return paramiko.AUTH_SUCCESSFUL if password == PASSWORD else paramiko.AUTH_FAILED

        def check_channel_request(self, kind, number):
            return paramiko.OPEN_SUCCEEDED

    logging.basicConfig(level=logging.CRITICAL)
    key, listener = paramiko.ECDSAKey.generate(), socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(32)
    announce("sftp://reader@", listener)
    while True:
        connection = listener.accept()[0]
        connections.append(connection)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport = paramiko.Transport(connection)
        transport.add_server_key(key)
        transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
        transport.start_server(threading.Event(), Door())


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    servers = {"http": serve_http, "ftp": serve_ftp, "sftp": serve_sftp}
    servers["old-ftp"] = functools.partial(serve_ftp, has_mlsd=False)
    servers[sys.argv[1]]()
