"""The commands `adsil` and `adsil-opt`."""
