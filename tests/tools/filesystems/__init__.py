"""Real file servers with their real clients, for tests and benchmarks.

sandbox  starts a process in new namespaces or in a guest kernel, and calls into it
agent    that process
servers  the NFS and MooseFS servers and mounts, which live in it
"""
