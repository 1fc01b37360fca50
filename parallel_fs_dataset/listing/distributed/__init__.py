"""List once between many ranks, so that all get the same index or the same error.

Rank 0 of the group is the hub: every message goes to it or comes from it. Each rank, the hub too,
runs its own Pool on a share of the tree, and sends the hub what it finds. The hub builds the one
table, and that is copied once to each node.
"""
