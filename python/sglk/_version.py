# The upstream release whose ROCm surface we match, then our own release.
__version__ = "0.4.9+sglk.1"
