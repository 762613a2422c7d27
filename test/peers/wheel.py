"""Runs statements on the ClickHouse of a chdb wheel: `wheel.py WHEEL_FOLDER`, in a folder with a config.xml.

Requests and replies are lines of JSON on file descriptor 3, since the engine itself uses stdin and stdout.
"""

import base64
import json
import os
import sys

# The package around the binary imports pandas and pyarrow, which nothing here needs.
sys.path.insert(0, os.path.join(sys.argv[1], "chdb"))
import _chdb

data = os.path.abspath("data")
# Without this folder the engine starts no background work.
os.makedirs(os.path.join(data, "metadata"))
requests, replies = open(3, "rb"), open(3, "w")


def answer(request, query):
    try:
        result = query(request["sql"], request["format"])
        if result.has_error():
            raise RuntimeError(result.error_message())
        reply = {"bytes": base64.b64encode(result.bytes()).decode()}
    except Exception as error:
        reply = {"error": str(error)}
    print(json.dumps(reply), file=replies, flush=True)


if hasattr(_chdb, "connect"):
    connection = _chdb.connect(f"{data}?config-file={os.path.abspath('config.xml')}")
    for line in requests:
        answer(json.loads(line), connection.query)
else:
    # This wheel starts the engine for each statement, and crashes in the end unless each has a process of its own.
    for line in requests:
        if os.fork() == 0:
            answer(json.loads(line), lambda *arguments: _chdb.query(*arguments, path=data))
            os._exit(0)
        if os.wait()[1] != 0:
            break

# A plain exit would wait for the Kafka consumers.
os._exit(0)
