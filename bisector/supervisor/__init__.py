"""This package runs on each environment's interpreter, as `_bisector`.

It uses the standard library alone, in Python 3.6 syntax. Every trial pays for its imports, so it
avoids the slow ones: typing, json, re, signal and subprocess.
"""

# Real-time signals, which programs and libraries leave alone.
DUMP_SIGNAL = 63
FRAMES_SIGNAL = 62
