import os

# Ranks that are streams each need a hardware queue. The runtime reads these when it starts.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
os.environ.setdefault("GPU_MAX_HW_QUEUES", "32")
