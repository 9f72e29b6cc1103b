import threading

import sklearn.ensemble  # noqa: F401
import torch
from threadpoolctl import threadpool_info

from geonudge.nuisance.threads import calling, in_pairs


def test_helpers_keep_the_order_and_use_one_thread_each():
    def look(item):
        return item, max(torch.get_num_threads(), *(p["num_threads"] for p in threadpool_info()))

    assert in_pairs(look, range(6)) == [(item, 1) for item in range(6)]


def test_a_users_learner_stays_on_the_calling_thread():
    def threads():
        return set(in_pairs(lambda _: threading.get_ident(), range(4)))

    with calling(object()):
        assert threads() == {threading.get_ident()}
    with calling(None):
        assert threading.get_ident() not in threads()
