"""Starts the nnrun command."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    # Imports and plans make many objects and little garbage. Looking for it would take a tenth of a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    from nnrun import cli

    cli.main(prog_name="nnrun")


if __name__ == "__main__":
    main()
