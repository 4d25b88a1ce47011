"""`jsim`, with no pause after failed logins: the tests make hundreds, all from one source."""

import sys

from jsim_provider.cli.main import main
from jsim_provider.server import throttle

if __name__ == "__main__":
    throttle.FREE_FAILURES = sys.maxsize
    del sys.argv[0]
    main()
