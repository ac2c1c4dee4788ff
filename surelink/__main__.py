import sys

from surelink.cli import main

sys.exit(main())
