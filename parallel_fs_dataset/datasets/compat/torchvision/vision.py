"""The drop-ins' base classes: torchvision's where it is installed, and stand-ins where it is not.

The drop-ins inherit only to pass the ``isinstance`` checks of torchvision's v2 wrapper and of other
libraries. All behaviour is this package's own, and is the same without torchvision.
"""

import os
from typing import TYPE_CHECKING, Any, List, Tuple

from ...pytorch import torch
from ...samples import Transform

try:
    import torchvision as torchvision
except Exception:  # one that was built for another torch raises RuntimeError, among others
    torchvision = None

if TYPE_CHECKING or torchvision is None:
    TheirDatasetFolder = torch.utils.data.Dataset[Any]
    TheirImageFolder = object
else:
    TheirDatasetFolder = torchvision.datasets.DatasetFolder
    TheirImageFolder = torchvision.datasets.ImageFolder


class StandardTransform:
    """A transform and a target transform as one function of both."""

    def __init__(self, transform: Transform, target_transform: Transform) -> None:
        self.transform = transform
        self.target_transform = target_transform

    def __call__(self, sample: Any, target: Any) -> Tuple[Any, Any]:
        return transformed(self, sample, target)

    def __repr__(self) -> str:
        lines = [type(self).__name__]
        parts = {"Transform: ": self.transform, "Target transform: ": self.target_transform}
        for label, part in parts.items():
            if part is not None:
                lines.append(label + ("\n" + " " * len(label)).join(repr(part).splitlines()))
        return "\n".join(lines)


def transformed(owner: Any, sample: Any, target: Any) -> Tuple[Any, Any]:
    try:
        return (
            sample if owner.transform is None else owner.transform(sample),
            target if owner.target_transform is None else owner.target_transform(target),
        )
    except StopIteration as error:  # a DataLoader would take it for the end of the epoch
        raise RuntimeError("a transform raised StopIteration") from error


class VisionDataset(TheirDatasetFolder):
    """Subclasses that find their own samples call this constructor, past DatasetFolder's."""

    def __init__(
        self,
        root: Any = None,
        transforms: Any = None,
        transform: Transform = None,
        target_transform: Transform = None,
    ) -> None:
        if transform is not None or target_transform is not None:
            if transforms is not None:
                raise ValueError("pass transforms, or transform and target_transform, not both")
            transforms = StandardTransform(transform, target_transform)
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform = transform
        self.target_transform = target_transform
        self.transforms = transforms

    def __len__(self) -> int:
        raise NotImplementedError

    def extra_repr(self) -> str:
        """Return further lines for ``repr``. A subclass may override this, as in torchvision."""
        return ""

    def __repr__(self) -> str:
        facts: List[str] = [f"Number of datapoints: {len(self)}"]
        if self.root is not None:
            facts.append(f"Root location: {self.root}")
        facts += self.extra_repr().splitlines()
        if self.transforms is not None:
            facts.append(repr(self.transforms))
        return "\n    ".join([f"Dataset {type(self).__name__}", *facts])
