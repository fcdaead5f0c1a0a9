import os
import signal
import time
from concurrent.futures import BrokenExecutor

import pytest

from streambss.runtime.worker import Worker
from support import PATIENCE_S, unix_only


@unix_only
def test_the_worker_ignores_ctrl_c_and_is_replaced_when_it_dies():
    with Worker() as worker:
        first = worker.submit(os.getpid).result(PATIENCE_S)
        os.kill(first, signal.SIGINT)
        assert worker.submit(os.getpid).result(PATIENCE_S) == first != os.getpid()
        with pytest.raises(BrokenExecutor):
            worker.submit(os._exit, 1).result(PATIENCE_S)
        assert worker.submit(os.getpid).result(PATIENCE_S) != first


def test_a_hung_worker_is_replaced(caplog):
    with Worker(limit_s=0.5) as worker:
        with pytest.raises(BrokenExecutor):
            worker.submit(time.sleep, 10 * PATIENCE_S).result(PATIENCE_S)
        assert "has not finished in 0.5 s" in caplog.text
        while worker.submit(os.getpid).exception(PATIENCE_S):  # the limit doubles until a new one can start
            pass
