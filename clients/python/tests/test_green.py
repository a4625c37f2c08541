import os
import subprocess

import pytest
from support import APPS, PATIENCE, python

import lockside.testing


def run(library, moment, **settings):
    options = {"cwd": APPS, "stderr": subprocess.PIPE, "env": {**os.environ, **settings}}
    with python("green.py", library, moment, **options) as process:
        output, errors = process.communicate(timeout=PATIENCE)
    assert (output.split(), process.returncode) == (["True"] * 4, 0), errors
    assert "lockside" not in errors


@pytest.mark.parametrize("library", ["gevent", "eventlet"])
def test_a_process_that_is_patched_first_works_over_tls(library, certificate):
    cert, key = certificate
    with lockside.testing.server("--tls-cert", cert, "--tls-key", key) as address:
        by_name = address.replace("127.0.0.1", "localhost")
        run(library, "first", LOCKSIDE_SERVER=by_name, LOCKSIDE_SERVER_CA=cert)


@pytest.mark.parametrize("library", ["gevent", "eventlet"])
def test_a_process_may_be_patched_after_the_first_call(library, lockside_server):
    run(library, "late")
