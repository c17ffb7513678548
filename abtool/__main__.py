import sys

from abtool.cli import main

sys.exit(main())
