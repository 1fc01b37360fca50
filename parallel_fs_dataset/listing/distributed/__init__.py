"""List once between many ranks, so that all get the same index or the same error.

Rank 0 of the group is the coordinator: every message goes to it or comes from it. Each rank, rank 0
too, runs its own Pool on a share of the tree, and sends rank 0 what it finds. Rank 0 builds the one
table, and that is copied once to each node.
"""
