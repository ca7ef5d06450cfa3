"""For `sglk info`: prints as JSON why each hook cannot serve the installed SGLang, or null if it can."""

import contextlib
import json
import os
import sys

from sglk_sglang._obstacles import misfit, unwanted
from sglk_sglang._settings import VARIABLE, parse_settings
from sglk_sglang.hooks import HOOKS


def main() -> None:
    try:
        settings = parse_settings(os.environ.get(VARIABLE, ""))
    except ValueError as error:
        sys.exit(str(error))
    with contextlib.redirect_stdout(sys.stderr):
        causes = {hook.title: unwanted(hook, settings) or misfit(hook) for hook in HOOKS}
    print(json.dumps(causes))


if __name__ == "__main__":
    main()
