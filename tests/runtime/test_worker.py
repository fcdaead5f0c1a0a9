import os
import signal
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
