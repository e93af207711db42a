"""A cached property that takes no lock.

On Python 3.11 that of `functools` holds one lock for all instances while it computes. Solves on threads would run
in turn, and a child that is forked during one would wait for ever.
"""

import functools
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """Threads that ask at once may each compute the value, but all get the one that was ready first."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            if getattr(type(instance), self.attrname) is not self:  # an override asks, through super()
                return self.func(instance)
            return instance.__dict__.setdefault(self.attrname, self.func(instance))
