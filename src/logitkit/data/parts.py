"""Data in parts, which stay where they lie while functions are sent to them."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from logitkit import progress
from logitkit.data.threads import map_in_order


class Parts[Part](ABC):
    """On disk, on a cluster or in memory.

    The functions may run in other processes, and more than once, so they change no argument.
    """

    def __init__(self, handles: Sequence[Any], spare_bytes: int) -> None:
        self._handles = handles
        self.spare_bytes = spare_bytes  # how much may be gathered in one place

    def __len__(self) -> int:
        return len(self._handles)

    @abstractmethod
    def reduce[Result](
        self,
        function: Callable[[Part], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """`function` of every part, combined in a fixed order."""

    @abstractmethod
    def mapped[New](
        self, function: Callable[[Part, Any], New], jobs: Sequence[tuple[int, Any]]
    ) -> Parts[New]:
        """A new part for each job, which is the number of a part and an argument."""

    def changed[New](self, function: Callable[[Part], New]) -> Parts[New]:
        return self.mapped(lambda part, _: function(part), [(i, None) for i in range(len(self))])

    def viewed[New](self, function: Callable[[Part], New]) -> Parts[New]:
        """`changed`, for a function so cheap that it is applied again in each pass."""
        return _View(self, function)

    @abstractmethod
    def gathered[Result, New](
        self, function: Callable[[Part], Result], join: Callable[[list[Result]], New]
    ) -> Parts[New]:
        """One new part, which is kept in memory."""


def each[Part, Result](parts: Parts[Part], function: Callable[[Part], Result]) -> list[Result]:
    return parts.reduce(lambda part: [function(part)])


class _View[Part](Parts[Part]):
    def __init__(self, parts: Parts[Any], view: Callable[[Any], Part]) -> None:
        super().__init__(range(len(parts)), parts.spare_bytes)
        self._parts, self._view = parts, view

    def reduce[Result](
        self,
        function: Callable[[Part], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        return self._parts.reduce(self._after_view(function), combine)

    def mapped[New](
        self, function: Callable[[Part, Any], New], jobs: Sequence[tuple[int, Any]]
    ) -> Parts[New]:
        return self._parts.mapped(self._after_view(function), jobs)

    def gathered[Result, New](
        self, function: Callable[[Part], Result], join: Callable[[list[Result]], New]
    ) -> Parts[New]:
        return self._parts.gathered(self._after_view(function), join)

    def _after_view[Result](self, function: Callable[..., Result]) -> Callable[..., Result]:
        view = self._view
        return lambda part, *arguments: function(view(part), *arguments)


class LocalParts[Part](Parts[Part]):
    """Parts in this process's memory."""

    def reduce[Result](
        self,
        function: Callable[[Part], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        results = map_in_order(lambda part: function(self._load(part)), self._handles)
        return functools.reduce(combine, progress.passing(results, len(self)))

    def mapped[New](
        self, function: Callable[[Part, Any], New], jobs: Sequence[tuple[int, Any]]
    ) -> Parts[New]:
        made = [function(self._load(self._handles[number]), argument) for number, argument in jobs]
        return LocalParts(made, self.spare_bytes)

    def gathered[Result, New](
        self, function: Callable[[Part], Result], join: Callable[[list[Result]], New]
    ) -> Parts[New]:
        return LocalParts([join(each(self, function))], self.spare_bytes)

    def _load(self, part: Any) -> Part:
        return part  # type: ignore[no-any-return]
