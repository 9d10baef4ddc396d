"""The orders that wait for one set of workers. Their owners take turns, and so do one owner's equals."""

from collections import Counter, OrderedDict
from collections.abc import Collection, Iterator
from itertools import chain

from tokenbus_frontend.fleet.order import Order


class Line:
    def __init__(self) -> None:
        self._by_owner: OrderedDict[str, OrderedDict[Order, None]] = OrderedDict()
        self.length = 0
        # By owner, the orders with a priority. Only those owners' orders need sorting.
        self._ranked = Counter[str]()

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Order]:
        return chain.from_iterable(self._by_owner.values())

    def first(self) -> Order | None:
        return next(iter(self), None)

    def in_turn(self) -> Iterator[Order]:
        """Owners that hold the fewest slots come first."""
        owners: Collection[str] = self._by_owner
        if len(owners) > 1:
            owners = sorted(owners, key=lambda owner: next(iter(self._by_owner[owner])).held[owner])
        return chain.from_iterable(map(self.of_owner, owners))

    def of_owner(self, owner: str) -> Iterator[Order]:
        """The most urgent come first, and of equals those that hold no slot."""
        orders = self._by_owner.get(owner, ())
        if self._ranked.get(owner):
            yield from sorted(orders, key=lambda order: (order.priority, order.running > 0))
            return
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
        self.length += 1
        if order.priority:
            self._ranked[order.owner] += 1

    def discard(self, order: Order) -> None:
        orders = self._by_owner.get(order.owner)
        if orders is not None and order in orders:
            del orders[order]
            self.length -= 1
            if order.priority:
                self._ranked[order.owner] -= 1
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
        """The order to refuse when the line is too long: the last in turn of the owner that has most."""
        if newcomer.has_begun:
            return None
        owner = max(self._by_owner, key=lambda owner: (len(self._by_owner[owner]), owner == newcomer.owner))
        latest_first = (order for order in reversed(self._by_owner[owner]) if not order.has_begun)
        if self._ranked.get(owner):
            return max(latest_first, key=lambda order: order.priority, default=None)
        return newcomer if owner == newcomer.owner else next(latest_first, None)
