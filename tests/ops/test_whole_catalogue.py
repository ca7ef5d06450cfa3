import os
from pathlib import Path

import pytest

from support.cases import for_each_family
from support.targets import variant_names


@pytest.mark.simulator
@pytest.mark.whole_run
@for_each_family
def test_every_variant_was_launched(family_name):
    launches = set(Path(os.environ["SGLK_SIM_LAUNCH_LOG"]).read_text().splitlines())
    target = os.environ["SGLK_SIMULATE"]
    names = variant_names(target, family_name)
    assert [name for name in names if f"{target} sglk_{name.replace('.', '_')}" not in launches] == []
