"""Notice when a DataLoader reaches our ``__getitems__`` past a user's ``__getitem__``.

A wrapper that forwards unknown attributes also forwards ``__getitems__``. torch would then take its
batches from the inner dataset, and skip the wrapper's code in silence. However the forwarding is
done, the frames of torch's own calls show which object it meant to ask.
"""

import inspect
import sys
from types import FrameType, FunctionType
from typing import Any, Optional, Sequence, Tuple

from .pytorch import torch

Asked = Tuple[Any, Sequence[Any]]  # a dataset, and keys of its own

_FRAMES = 16  # searched for torch's call


def bypassed_wrapper(dataset: Any) -> Optional[Asked]:
    """Return the outermost dataset whose items the batch must hold, if it is not this one.

    Call it directly from ``__getitems__``.
    """
    found, callee = None, dataset
    frame: Optional[FrameType] = sys._getframe(1)
    for _ in range(_FRAMES):
        frame = frame and frame.f_back
        if frame is None:
            break
        name = frame.f_code.co_name
        if not frame.f_globals.get("__name__", "").startswith("torch.utils.data."):
            if name in ("__getitem__", "__getitems__"):  # the user asks for this batch on purpose
                break
            continue
        call = _call_in(frame)
        if call is None:
            break
        if call[0] is not callee:
            if _defines_batches(call[0]):
                break
            found = call
        callee = frame.f_locals["self"]
        if not isinstance(callee, torch.utils.data.Subset):  # only it passes a batch on as it is
            break
        kind, subset = type(callee), torch.utils.data.Subset
        if kind.__getitem__ is not subset.__getitem__ and kind.__getitems__ is subset.__getitems__:
            found = callee, frame.f_locals["indices"]
    return found


def _call_in(frame: FrameType) -> Optional[Asked]:
    """Return what one of torch's frames is asking for a batch, if it is asking."""
    name, variables = frame.f_code.co_name, frame.f_locals
    caller: Any = variables.get("self")
    if name == "fetch" and "possibly_batched_index" in variables and "data" not in variables:
        return caller.dataset, variables["possibly_batched_index"]
    if name != "__getitems__" or "indices" not in variables:
        return None
    if isinstance(caller, torch.utils.data.Subset):
        return caller.dataset, [caller.indices[key] for key in variables["indices"]]
    return (variables["dataset"], variables["indices"]) if "dataset" in variables else None


def _defines_batches(dataset: Any) -> bool:
    """Say whether the object's ``__getitems__`` is anything but borrowed."""
    own = inspect.getattr_static(dataset, "__getitems__", None)
    return isinstance(own, FunctionType) or not hasattr(dataset, "__getitems__")
