# The version of upstream's package that SGLang pins, then our own release.
__version__ = "0.4.12+sglk.3"
