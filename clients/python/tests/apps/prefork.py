"""An application for gunicorn and Celery, whose parent process holds a lock as it forks."""

import json
import os
from pathlib import Path

from celery import Celery

import lockside

locks = lockside.Client()
parent_lease = locks.acquire("parent")
celery = Celery(broker=os.environ.get("BROKER"))


@celery.task(name="count")
@locks.locked("counter", wait=60)
def count():
    """Loses lines unless it runs alone."""
    log = Path(os.environ["COUNTER"])
    line = json.dumps({"pid": os.getpid(), "holds_parent_lease": parent_lease.held})
    log.with_suffix(".new").write_text(f"{log.read_text()}{line}\n")
    log.with_suffix(".new").replace(log)


def wsgi(environ, start_response):
    count.run()
    start_response("200 OK", [])
    return [b"null"]
