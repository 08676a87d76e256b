"""Streams a model's answer: python examples/chat.py MODEL QUESTION"""

import sys

import puna

if len(sys.argv) != 3:
    sys.exit(__doc__)

with puna.Model(sys.argv[1]) as model:
    for chunk in model.stream_chat(sys.argv[2], temperature=0, max_tokens=64):
        print(chunk.text, end="", flush=True)
    print()
