"""One module for each operator family: its formulas in plain PyTorch, and a quick `check(device)`."""
