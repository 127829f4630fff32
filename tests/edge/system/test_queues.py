import threading

from edge.system.queues import DroppingQueue, WorkerThread


def test_a_full_queue_drops_and_counts_its_oldest_items():
    queue = DroppingQueue(2)
    for item in range(5):
        queue.put(item)
    assert (queue.get(0), queue.get(0), queue.get(0), queue.dropped) == (3, 4, None, 3)


def test_a_blocked_worker_does_not_block_its_producer():
    release, handled = threading.Event(), []
    worker = WorkerThread("stuck", lambda item: release.wait() and handled.append(item), 3)
    for item in range(10):
        worker.put(item)
    release.set()
    worker.close(timeout_s=60)
    assert len(handled) + worker.dropped == 10
    assert handled[-1] == 9
