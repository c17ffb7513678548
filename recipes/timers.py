"""The `timer` hook of every recipe that has none of its own. Runs inside each side."""

import gc
import importlib
import sys


def timer(device):
    """Called after a benchmark's set-up. `device` is what --device says, or "cpu"."""
    if device in ("cuda", "xpu"):
        return TorchEvents(device)
    if device == "sycl" or "dpctl" in sys.modules:
        return SyclQueues(required=device == "sycl")
    return None


def require(device):
    """Called before anything runs on a device."""
    if device == "sycl":
        present = library("dpctl").get_devices()
    else:
        backend = getattr(library("torch"), device, None)
        present = backend and backend.is_available()
    if not present:
        skip(f"this side sees no {device} device")


def library(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        skip(f"this side has no {name}")


def skip(reason):
    import unittest  # slow to import

    raise unittest.SkipTest(reason)


class TorchEvents:
    def __init__(self, device):
        self.name = f"torch.{device}.Event"
        self._backend = getattr(sys.modules["torch"], device)
        self.synchronize = self._backend.synchronize

    def start(self):
        self._events = [self._backend.Event(enable_timing=True) for _ in range(2)]
        self._events[0].record()

    def stop(self):
        self._events[1].record()

    def seconds(self):
        return self._events[0].elapsed_time(self._events[1]) / 1000


class SyclQueues:
    """SYCL can only wait queue by queue, so this finds those that the benchmark holds."""

    name = "dpctl.SyclTimer"

    def __init__(self, required):
        self._dpctl, self._required = sys.modules["dpctl"], required
        self._queues = []
        self._search()
        self._searches_left = 2  # before and after the first call, which may make its own

    def _search(self):
        for held in gc.get_referents(*gc.get_objects()):
            if hasattr(type(held), "sycl_queue") and not isinstance(held, type):
                held = held.sycl_queue
            if isinstance(held, self._dpctl.SyclQueue) and held not in self._queues:
                self._queues.append(held)

    def synchronize(self):
        if self._searches_left:
            self._searches_left -= 1
            self._search()
        elif self._required and not self._queues:
            skip("it holds no dpctl queue, so there is no telling when its work has finished")
        for queue in self._queues:
            queue.wait()

    def start(self):
        profiled = [queue for queue in self._queues if queue.has_enable_profiling]
        if not profiled:
            raise ValueError("no queue of the benchmark has the property enable_profiling")
        self._timers = [self._dpctl.SyclTimer()(queue) for queue in profiled]
        for one in self._timers:
            one.__enter__()

    def stop(self):
        for one in self._timers:
            one.__exit__(None, None, None)

    def seconds(self):
        return max(device for _, device in (one.dt for one in self._timers))
