from tools.sglang_harness.models import MODELS


def pytest_generate_tests(metafunc):
    if "model" in metafunc.fixturenames:
        metafunc.parametrize("model", list(MODELS) if metafunc.config.getoption("--full") else ["qwen3-moe"])
