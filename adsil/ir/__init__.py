"""The SSA IR that every other part of adsil reads or writes. It imports none of them."""
