"""The process in a sandbox: python -m tests.tools.filesystems.agent SERVER FOLDER

Calls and replies are pickled files in the folder, because a guest's console is slow and is shared
with its kernel. A line on stdin announces a call, and DONE on stdout announces its reply.
"""

import pickle
import sys
import traceback
from pathlib import Path

DONE = "<reply is ready>"


def main(name, folder):
    from . import servers

    def reply(result=None, error=None):
        (folder / "reply").write_bytes(pickle.dumps((result, error)))
        print(DONE, flush=True)

    server = getattr(servers, name)(folder)
    reply()
    while sys.stdin.readline():
        method, arguments, keywords = pickle.loads((folder / "request").read_bytes())
        try:
            reply(getattr(server, method)(*arguments, **keywords))
        except Exception as error:
            traceback.print_exc()
            reply(error=error)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
