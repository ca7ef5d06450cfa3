"""Where SGLang on ROCm is wrong or cannot start, these change what it does. Each module has an `arrange`."""
