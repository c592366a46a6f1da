"""`vmap`, `pmap`, the collectives and taps in compiled code."""

from adsil.api.staging.mapping import collectives, taps  # noqa: F401  they register intrinsics
from adsil.api.staging.mapping.transforms import pmap as pmap
from adsil.api.staging.mapping.transforms import vmap as vmap
