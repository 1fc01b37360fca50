"""Import torch, or say how to get it."""

from ..system.extras import needing

with needing("torch", "a dataset", "or install your own build; list_files works without it"):
    import torch

import torch.distributed
import torch.utils.data

__all__ = ["torch"]
