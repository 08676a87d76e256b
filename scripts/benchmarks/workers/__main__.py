"""Answers a processes.Worker: each line of input is a method to call, with its arguments."""

import importlib
import json
import os
import sys

requests, replies = sys.stdin, os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # what a library prints must not be taken for a reply

_, settings = json.loads(requests.readline())
module, name = sys.argv[1].split(".")
worker = getattr(importlib.import_module(f"{__package__}.{module}"), name)(**settings)
print("null", file=replies, flush=True)
for line in requests:
    method, arguments = json.loads(line)
    print(json.dumps(getattr(worker, method)(**arguments)), file=replies, flush=True)
