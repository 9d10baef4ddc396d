"""The orders that wait for one set of workers. Their owners take turns, and so do one owner's orders."""

from collections import OrderedDict
from collections.abc import Collection, Iterator
from itertools import chain

from tokenbus_frontend.fleet.order import Order


class Line:
    def __init__(self) -> None:
        self._by_owner: OrderedDict[str, OrderedDict[Order, None]] = OrderedDict()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Order]:
        return chain.from_iterable(self._by_owner.values())

    def first(self) -> Order | None:
        return next(iter(self), None)

    def in_turn(self) -> Iterator[Order]:
        """Owners that hold the fewest slots come first, and of one owner's orders those that hold none."""
        lines: Collection[OrderedDict[Order, None]] = self._by_owner.values()
        if len(lines) > 1:
            lines = sorted(lines, key=lambda orders: (order := next(iter(orders))).held[order.owner])
        for orders in lines:
            for order in orders:
                if not order.running:
                    yield order
            yield from (order for order in orders if order.running)

    def put_back(self, order: Order) -> None:
        """An answer that has begun goes before its owner's new ones."""
        self.discard(order)
        self.add(order)
        self._by_owner[order.owner].move_to_end(order, last=False)

    def add(self, order: Order) -> None:
        if (orders := self._by_owner.get(order.owner)) is None:
            orders = self._by_owner[order.owner] = OrderedDict()
        orders[order] = None
        self._length += 1

    def discard(self, order: Order) -> None:
        orders = self._by_owner.get(order.owner)
        if orders is not None and order in orders:
            del orders[order]
            self._length -= 1
            if not orders:
                del self._by_owner[order.owner]

    def end_turn(self, order: Order) -> None:
        """One of its tickets was placed. The rest of a large batch waits behind the other orders."""
        self._by_owner.move_to_end(order.owner)
        if order.unplaced:
            self._by_owner[order.owner].move_to_end(order)
        else:
            self.discard(order)

    def surplus(self, newcomer: Order) -> Order | None:
        """The order to refuse when the line is too long: the latest of the owner that has most in it."""
        if newcomer.has_begun:
            return None
        longest = max(self._by_owner.values(), key=len)
        if len(longest) == len(self._by_owner[newcomer.owner]):
            return newcomer
        return next((order for order in reversed(longest) if not order.has_begun), None)
