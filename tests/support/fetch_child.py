"""Gets code objects as a kernel call does, without PyTorch's slow import, and prints each one's SHA-256."""

import argparse
import hashlib
import os
import sys

from sglk._core.loader import runtime

STRANGER = 54321

parser = argparse.ArgumentParser()
parser.add_argument("variants", nargs="*")
parser.add_argument("--target", default="gfx942")
parser.add_argument("--unprivileged", action="store_true")
parser.add_argument("--on-cue", action="store_true")
options = parser.parse_args()

if options.unprivileged and os.geteuid() == 0:
    os.setgid(STRANGER)
    os.setuid(STRANGER)
if options.on_cue:
    print("ready", flush=True)
    sys.stdin.read()
for variant in options.variants:
    print(hashlib.sha256(runtime.testing.code_object(variant, options.target)).hexdigest())
