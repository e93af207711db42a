"""What the commands print."""

import sys
from contextlib import suppress

from fpsolve.runtime.atomic import unwritable


def show(text: str) -> None:
    """Print text, whatever the console can encode. Output that goes to a full disk raises a clear error."""
    try:
        print(text, flush=True)
    except UnicodeEncodeError:  # a console without "±" must not cost the user the results
        show(text.replace("±", "+/-").encode("ascii", "backslashreplace").decode())
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again at its exit, and complain
        raise unwritable("the output", error) from None
