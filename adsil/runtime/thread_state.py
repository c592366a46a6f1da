"""What each thread that runs compiled code keeps for itself."""

import threading

# If a thread sets `check` here, its long calls call that ten times a second, and end if it raises.
this_thread = threading.local()
