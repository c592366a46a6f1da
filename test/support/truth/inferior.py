"""The program under the debugger: a user's, at the default settings.

It takes each gradient once at full speed, signals so that breakpoints are set, and takes it again.
"""

import json
import pickle
import runpy
import signal
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np

import adsil
from adsil.tools.main import main


def gradient_of(path, arguments):
    if path.suffix == ".sil":
        words = [json.dumps(np.asarray(argument).tolist()) for argument in arguments]
        return lambda: main(["grad", str(path), *words])
    names = runpy.run_path(str(path))
    *numbers, fields, count = arguments
    gradient = adsil.grad(names["f"], (0, 1, 2, 3, 4))
    return lambda: gradient(*deepcopy(numbers), names["Part"](*fields), count)


signal.signal(signal.SIGUSR1, lambda *_: None)
for path, arguments in pickle.loads(Path(sys.argv[1]).read_bytes()):
    call = gradient_of(path, arguments)
    if path.suffix == ".py":  # a command compiles anew each time
        call()
    signal.raise_signal(signal.SIGUSR1)
    call()
