"""The program under the debugger. It signals before each gradient, once that is loaded."""

import os
import pickle
import signal
from pathlib import Path

from adsil.backend.artifact import Artifact
from adsil.runtime.native import load

signal.signal(signal.SIGUSR1, lambda *_: None)
for content, name, arguments in pickle.loads(Path(os.environ["TRUTH_FOLDER"], "runs").read_bytes()):
    gradient = load(Artifact.from_bytes(content)).function(name)
    signal.raise_signal(signal.SIGUSR1)
    gradient(*arguments)
