"""A subprocess that runs module-level functions, and a pool that reuses such processes.

The worker is a new interpreter. A `multiprocessing` child would import the caller's script again,
and so require a `__main__` guard. loky avoids that, but starts more slowly, and runs two resource
tracker processes that compete with the imports.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any, NamedTuple, ParamSpec, TypeVar

from reporter.call_stack import call_with_reserved_stack
from reporter.exceptions import RenderError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

TIMEOUT_SECONDS = 600.0
"""The limit for one call. The largest reports take well under a minute."""
MAX_SEND_WAIT_SECONDS = 0.05
"""How long a caller yields the GIL, which the dispatcher thread needs to send the request."""


class RemoteTraceback(Exception):
    """The formatted traceback of an exception in the worker, chained as that exception's cause."""


class _Call(NamedTuple):
    request: bytes
    future: Future[Any]
    is_sent: threading.Event


class Worker:
    """A subprocess that runs calls one at a time, in the order of submission.

    `environment` is added to the environment variables of this process.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        # A frozen application is its own `sys.executable`, so it would start itself without end.
        if getattr(sys, "frozen", False) or not shutil.which(sys.executable or ""):
            raise RenderError(
                "Rendering starts a Python process, but sys.executable is not an interpreter: "
                f"{sys.executable!r}.",
                "Run reporter in a Python installation instead of a frozen or embedded one.",
            )
        # The parent owns the directory, because a killed process cannot delete its files.
        self._temporary_directory = tempfile.TemporaryDirectory(
            prefix="reporter-", ignore_cleanup_errors=True
        )
        overrides = {
            # The import system ignores entries that are not strings, such as a Path.
            "PYTHONPATH": os.pathsep.join(entry for entry in sys.path if isinstance(entry, str)),
            "TMPDIR": self._temporary_directory.name,
            # No worker multiplies matrices, and idle BLAS threads would busy-wait.
            "OPENBLAS_NUM_THREADS": "1",
            **environment,
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | overrides,
            # Ctrl-C then reaches only the parent, which stops its workers when it exits.
            start_new_session=True,
            # Windows ignores `start_new_session`, and only Windows has this flag.
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._last_future: Future[Any] | None = None
        self._has_timed_out = False
        # A daemon thread, so that the interpreter's exit does not wait for a running call.
        self._dispatcher = threading.Thread(target=self._dispatch_calls, daemon=True)
        self._dispatcher.start()

    @property
    def is_alive(self) -> bool:
        """Whether the process is running."""
        return self._process.poll() is None

    @property
    def has_pending_calls(self) -> bool:
        """Whether a submitted call has not finished."""
        return self._last_future is not None and not self._last_future.done()

    def submit_call(
        self,
        function: Callable[Parameters, Result],
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> Future[Result]:
        """Schedule a call of `function`, which is pickled by reference, and return its future.

        The future raises the call's own exception with a `RemoteTraceback` as its cause, or
        `RenderError` if the process exits or the call exceeds `TIMEOUT_SECONDS`.
        """
        future: Future[Result] = Future()
        # Pickle here: the dispatcher thread would compete with the caller for the GIL.
        call = _Call(pickle.dumps((function, args, kwargs)), future, threading.Event())
        is_idle = not self.has_pending_calls
        self._last_future = future
        self._calls.put(call)
        if is_idle:
            call.is_sent.wait(MAX_SEND_WAIT_SECONDS)
        return future

    def stop_process(self) -> None:
        """Kill the process, fail its pending calls and delete its temporary files."""
        self._calls.put(None)
        self._kill_process()
        self._temporary_directory.cleanup()

    def _dispatch_calls(self) -> None:
        with suppress(OSError), self._process:
            for call in iter(self._calls.get, None):
                try:
                    call.future.set_result(self._run_call(call))
                except Exception as error:
                    call.future.set_exception(error)

    def _run_call(self, call: _Call) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None and replies is not None
        timer = threading.Timer(TIMEOUT_SECONDS, self._handle_timeout)
        timer.start()
        try:
            # Pickled again as a frame, so that an invalid request cannot corrupt the stream.
            pickle.dump(call.request, requests)
            requests.flush()
            call.is_sent.set()
            reply = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError) as pipe_error:
            self._kill_process()
            raise self._make_exit_error() from pipe_error
        finally:
            timer.cancel()
        result, error, formatted_traceback = pickle.loads(reply)
        if error is not None:
            raise error from RemoteTraceback(formatted_traceback)
        return result

    def _handle_timeout(self) -> None:
        self._has_timed_out = True
        self._process.kill()

    def _kill_process(self) -> None:
        self._process.kill()
        self._process.wait()

    def _make_exit_error(self) -> RenderError:
        if self._has_timed_out:
            return RenderError(
                f"The rendering process exceeded its timeout of {TIMEOUT_SECONDS:g} seconds "
                "and was killed.",
                "Check any custom templates, or request fewer sections or models.",
            )
        return RenderError(
            f"The rendering process stopped unexpectedly (exit code {self._process.returncode}).",
            "Check that the machine has enough free memory, and run again.",
        )


class WorkerPool:
    """Workers that are started on demand and reused. Each first runs `initializer`."""

    def __init__(self, initializer: Callable[[], None], environment: Mapping[str, str]) -> None:
        self._initializer = initializer
        self._environment = environment
        self._workers: list[Worker] = []
        self._busy_workers: set[Worker] = set()
        self._lock = threading.Lock()

    @contextmanager
    def acquire_worker(self) -> Iterator[Worker]:
        """Reserve an idle worker, or a new one, for the duration of the context.

        If the context raises while calls are pending, the worker is stopped: the next caller would
        otherwise wait for those calls, and fail if one of them ends the process.
        """
        with self._lock:
            self._remove_exited_workers()
            idle_workers = (worker for worker in self._workers if worker not in self._busy_workers)
            worker = next(idle_workers, None) or self._start_worker()
            self._busy_workers.add(worker)
        try:
            yield worker
        except BaseException:
            if worker.has_pending_calls:
                worker.stop_process()
            raise
        finally:
            self._busy_workers.remove(worker)

    def stop_workers(self) -> None:
        """Stop every worker. The pool starts new ones if it is used again."""
        while self._workers:
            self._workers.pop().stop_process()

    def _remove_exited_workers(self) -> None:
        for worker in list(self._workers):
            if not worker.is_alive and worker not in self._busy_workers:
                self._workers.remove(worker)
                worker.stop_process()

    def _start_worker(self) -> Worker:
        worker = Worker(self._environment)
        self._workers.append(worker)
        # Its result is ignored: the first real call meets the same error, and reports it.
        worker.submit_call(self._initializer)
        return worker


def _serve_requests() -> None:
    """Run the requests on stdin until it is closed, and write each reply to stdout."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # Text that a library prints must not corrupt the replies.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), replies:
        while True:
            pickle.dump(_execute_request(pickle.load(sys.stdin.buffer)), replies)
            replies.flush()


def _execute_request(request: bytes) -> bytes:
    """Return the pickled result, exception and formatted traceback of the call in `request`."""
    try:
        function, args, kwargs = pickle.loads(request)
        return pickle.dumps((function(*args, **kwargs), None, ""))
    except Exception as error:
        return pickle.dumps((None, _make_picklable(error), traceback.format_exc()))


def _make_picklable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


if __name__ == "__main__":
    call_with_reserved_stack(_serve_requests)
