"""The floor below `sgl_kernel`: the loader, the catalogue and the cache. Nothing here imports PyTorch."""
