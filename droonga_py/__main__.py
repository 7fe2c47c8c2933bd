"""Makes `python -m droonga_py` the same as `droonga`."""

import sys

from droonga_py.cli.main import main

sys.exit(main())
