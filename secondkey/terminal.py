import sys
from typing import NoReturn

from common.printable import printable


def printable_lines(text: object) -> str:
    return "\n".join(printable(line.expandtabs()) for line in str(text).split("\n"))


def fail(message: object) -> NoReturn:
    print(printable_lines(message), file=sys.stderr)
    sys.exit(1)
