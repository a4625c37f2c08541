"""Native code that keeps the GIL for a third of the ttl at a time."""

import os
import signal

import pytest
from support import PATIENCE, output_of, script

import lockside.testing

WORK = """
    import ctypes, lockside, threading
    usleep = ctypes.PyDLL(None).usleep

    def work():
        with lockside.Client().lock("a", ttl=6) as lease:
            for _ in range(7):
                usleep(2_000_000)
                {between}
        print("kept")

    threading.Thread(target=work).{how}()
"""


def test_work_on_any_thread_keeps_its_lease(lockside_server):
    assert output_of(WORK.format(how="start", between="")) == ["kept"]


@pytest.mark.parametrize(("how", "between"), [("run", ""), ("start", "lease.check()")])
def test_over_tls_the_main_thread_or_one_that_checks_keeps_its_lease(certificate, how, between):
    cert, key = certificate
    with lockside.testing.server("--tls-cert", cert, "--tls-key", key) as address:
        settings = {**os.environ, "LOCKSIDE_SERVER": address, "LOCKSIDE_SERVER_CA": cert}
        assert output_of(WORK.format(how=how, between=between), env=settings) == ["kept"]


def test_ctrl_c_gets_through_a_pause_of_the_main_thread():
    code = """
        import signal, sys, threading, time
        from lockside._pause import Pause
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pause = Pause(lambda: (print("paused", flush=True), time.sleep(60)))
        try:
            threading.Thread(target=pause.request).start()
            while True:
                time.sleep(0.01)
        except KeyboardInterrupt:
            print("interrupted")
    """
    with script(code) as process:
        assert process.stdout.readline() == "paused\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE * 2)[0] == "interrupted\n"


def test_renewing_first_covers_one_long_step(client):
    with client.lock("a", ttl=120) as lease:
        lease.renew()
        assert lease.remaining > 60
