import warnings

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def smol(request):
    """The folder of a small real model."""
    import huggingface_hub

    try:
        return huggingface_hub.snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    except (OSError, huggingface_hub.errors.HfHubHTTPError) as error:
        if request.config.getoption("--full"):
            raise
        warnings.warn(f"THE REAL SERVER WAS NOT TESTED: {MODEL} cannot be downloaded", stacklevel=1)
        pytest.skip(f"{MODEL} cannot be downloaded: {error}")
