import threading
from concurrent.futures import ThreadPoolExecutor

from spotcast.service.spend_cache import SpendCache


def test_it_is_worked_out_once_for_each_outlook_and_question():
    cache, old, new, results = SpendCache(), object(), object(), iter(range(1, 9))

    asked = [(old, "a"), (old, "a"), (old, "b"), (new, "a"), (new, "a")]

    assert [cache.get(outlook, key, results.__next__) for outlook, key in asked] == [1, 1, 2, 3, 3]
    assert cache.get(new, "a", results.__next__, lambda kept: False) == 4


def test_the_last_result_stands_in_while_the_next_is_worked_out():
    cache, new, begun, may_end = SpendCache(), object(), threading.Event(), threading.Event()
    cache.get(object(), "a", lambda: "old")

    def slowly():
        begun.set()
        may_end.wait(30)
        return "new"

    with ThreadPoolExecutor() as threads:
        threads.submit(cache.get, new, "a", slowly)
        begun.wait(30)
        meanwhile = cache.get(new, "a", lambda: "again")
        may_end.set()

    assert (meanwhile, cache.get(new, "a", lambda: "again")) == ("old", "new")
