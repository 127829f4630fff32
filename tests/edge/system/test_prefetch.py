import threading
from itertools import count

import pytest

from edge.system.prefetch import prefetch_results


@pytest.mark.parametrize("item_count", [0, 1, 5])
def test_results_keep_the_order_of_the_items(item_count):
    assert list(prefetch_results(str, range(item_count))) == [(item, str(item)) for item in range(item_count)]


def test_only_one_item_is_read_ahead():
    items = count()
    results = prefetch_results(str, items)
    next(results)
    assert next(items) == 2


def test_the_exception_of_an_item_follows_the_earlier_results():
    results = prefetch_results(int, ["1", "x", "3"])
    assert next(results) == ("1", 1)
    with pytest.raises(ValueError, match="'x'"):
        next(results)


def test_closing_the_iterator_ends_the_worker_thread():
    results = prefetch_results(lambda _: threading.current_thread(), count())
    _, worker_thread = next(results)
    results.close()
    assert not worker_thread.is_alive()
