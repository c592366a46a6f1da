"""`python -m adsil.debug gdb|lldb` prints the path of the script that adds adsil's commands."""

import argparse

from adsil.debug.debuggers import DEBUGGERS, script

parser = argparse.ArgumentParser("python -m adsil.debug", description=__doc__)
parser.add_argument("debugger", choices=DEBUGGERS)
print(script(parser.parse_args().debugger))
