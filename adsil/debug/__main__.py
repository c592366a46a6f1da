"""Print what gives a debugger adsil's commands: the path of a script, or VS Code's launch.json."""

import argparse
import json

from adsil.debug.debuggers import DEBUGGERS, launch_configurations, script

parser = argparse.ArgumentParser("python -m adsil.debug", description=__doc__)
parser.add_argument("debugger", choices=[*DEBUGGERS, "vscode"])
debugger = parser.parse_args().debugger
print(script(debugger) if debugger in DEBUGGERS else json.dumps(launch_configurations(), indent=2))
