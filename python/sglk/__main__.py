import sys

from sglk._cli import main

sys.exit(main())
