"""`python -m abtool.worker JSON`: serve requests, or do a single one in this fresh interpreter."""

import json
import os
import sys


def main() -> None:
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # the working directory
    if "ABTOOL_SPARE_SITES" in os.environ:
        sys.path += os.environ["ABTOOL_SPARE_SITES"].split(os.pathsep)
    config = json.loads(sys.argv[1])
    if "request" in config:
        from abtool.worker.hooks import Hooks
        from abtool.worker.tasks import Tasks

        sys.exit(Tasks(Hooks(config["hooks"]), {}).perform(config["request"], config["folder"]))
    from abtool.worker.server import Server

    Server(config).run()


main()
