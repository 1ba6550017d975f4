"""`conftest.py` has this run at the start of each worker, and of each process that a test starts.

TensorFlow keeps millions of objects. Looking through them for garbage takes a third of a short
process's time, most of it at the exit.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
