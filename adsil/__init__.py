"""A differentiating compiler whose derivatives you can debug."""

import os

from adsil._version import __version__ as __version__

# In a checkout, passes/ and tools/ lie beside this folder; a wheel has them inside it.
if not os.path.isdir(os.path.join(__path__[0], "passes")):
    __path__.append(os.path.dirname(__path__[0]))
