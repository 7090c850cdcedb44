"""Who works through an audit's shards: here, one process on its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

from cvaudit.auditing.battery import Meter
from cvaudit.auditing.journal import Entry, Header


@dataclass(frozen=True)
class Orders:
    header: Header
    shards: list[range]


class Crew:
    """The leader gives orders, works like any other rank, and gathers. Only it writes."""

    size, is_leader = 1, True

    def __init__(self) -> None:
        self._orders: Orders | None = None
        self._tickets: Iterator[int] = count()
        """Each goes to one rank only, and stands for a shard of the orders."""
        self._on_entry: Callable[[Entry], None] = lambda _: None
        self._on_samples: Meter = lambda _: None

    def give_orders(self, orders: Orders, on_entry: Callable[[Entry], None], on_samples: Meter) -> None:
        """The two are told of the work of every rank."""
        self._on_entry, self._on_samples, self._orders = on_entry, on_samples, orders

    def await_orders(self) -> Orders:
        assert self._orders is not None
        return self._orders

    def claims(self) -> Iterator[range]:
        """The shards that fall to this rank, in rising order."""
        shards = self.await_orders().shards
        while (ticket := next(self._tickets)) < len(shards):
            yield shards[ticket]

    def report(self, samples: float) -> None:
        self._on_samples(samples)

    def hand_in(self, entry: Entry) -> None:
        self._on_entry(entry)

    def gather(self) -> None:
        """Wait until every rank has handed in its work."""
