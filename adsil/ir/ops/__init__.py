"""The table of operations, one family a module. A name that Python has taken ends in `_`."""

# ruff: noqa: F403
from adsil.ir.ops.arithmetic import *
from adsil.ir.ops.control import *
from adsil.ir.ops.debug import *
from adsil.ir.ops.derivative import *
from adsil.ir.ops.elementary import *
from adsil.ir.ops.mapping import *
from adsil.ir.ops.memory import *
from adsil.ir.ops.slopes import *
from adsil.ir.ops.table import Op as Op
from adsil.ir.ops.table import SignatureError as SignatureError

OPS = {op.name: op for op in list(globals().values()) if isinstance(op, Op)}
