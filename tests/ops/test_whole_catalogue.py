import os
from pathlib import Path

import pytest

from sglk._loader import runtime


@pytest.mark.simulator
@pytest.mark.whole_run
def test_every_variant_was_launched():
    launches = set(Path(os.environ["SGLK_SIM_LAUNCH_LOG"]).read_text().splitlines())
    target = os.environ["SGLK_SIMULATE"]
    names = runtime.variant_names()
    assert names
    assert [name for name in names if f"{target} sglk_{name.replace('.', '_')}" not in launches] == []
