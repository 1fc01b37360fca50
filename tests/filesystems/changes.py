"""A small tree, and each kind of change to it, as shell commands to run in its root."""

TREE = "mkdir -p a b/deep; touch top.jpg a/1.jpg a/2.jpg b/3.jpg b/deep/4.jpg"
ODD_TREE = rf"""{TREE}; mkdir -p empty 'with space' .hidden; mkfifo pipe
    echo 1 > 'with space/é.jpg'; echo 22 > $'new\nline'; echo 333 > $'\xff'; touch .hidden/x
    ln -s a/1.jpg to-file; ln -s b to-folder"""

CHANGES = {
    "nothing": "true",
    "add in the root": "touch new.jpg",
    "add deep": "touch b/deep/new.jpg",
    "add a folder": "mkdir c; touch c/new.jpg",
    "remove a file": "rm a/1.jpg",
    "remove a folder": "rm -r a",
    "rename a file": "mv a/1.jpg a/9.jpg",
    "add and put the mtime back": "touch -r a ../time; touch a/new.jpg; touch -r ../time a",
    "swap folders": "mv a t; mv b a; mv t b",
    "turn a file into a folder": "rm a/1.jpg; mkdir a/1.jpg; touch a/1.jpg/x.jpg",
    "make a folder again": "rm -r a; mkdir a; touch a/z.jpg",
    "make the root again": "cd ..; rm -r root; mkdir -p root/a; touch root/a/other.jpg",
    "replace the root": "cd ..; mv root old; mkdir -p root/a; touch root/a/other.jpg",
}


def cached_listings_after_changes(server, folder, options):
    """List a tree for each change, make the changes from elsewhere, and list again.

    Return, by change, the second listing and the files that are really there.
    """
    roots = {name: f"{folder}/{number}/root" for number, name in enumerate(CHANGES)}

    def listed(root):
        return server.list(f"$CLIENT/{root}", cache=f"caches/{root}", walkers=0)

    server.shell("\n".join(f"mkdir -p $SERVER/{root}; cd $_; {TREE}" for root in roots.values()))
    server.age()
    server.mount(*options)
    for root in roots.values():
        listed(root)
    server.shell("\n".join(f"cd $SERVER/{root}; {CHANGES[name]}" for name, root in roots.items()))
    # For every program, a client goes on resolving a renamed root until it looks at the parent.
    server.shell(f"ls $CLIENT/{folder}/* > /dev/null")
    server.await_clients()
    return {name: (listed(root), server.find(f"$SERVER/{root}")) for name, root in roots.items()}
