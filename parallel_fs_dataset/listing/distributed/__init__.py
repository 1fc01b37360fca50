"""List once between many ranks, so that all get the same index or the same error.

Rank 0 of the group is the hub: every message goes to it or comes from it. Each rank, the hub too,
runs its own Pool on a share of the tree, and sends the hub what it finds. The hub builds the one
table, and that is copied once to each node.

    together  the steps of a listing, in order
    links     messages between the hub and the others; notices a death or a silence
    team      agreeing on a value, and on how the listing ended
    walking   one rank's share of the walk;  dealer  moves work from busy ranks to idle ones
    copying   gives every rank the hub's table, with one copy a node
"""

from .run import list_with_ranks

__all__ = ["list_with_ranks"]
