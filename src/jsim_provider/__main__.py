"""The `jsim` command, and `python -m jsim_provider`."""

import gc


def main() -> None:
    """Load the command line and run it. Looking for garbage while modules load finds none, and takes 3 ms."""
    gc.disable()
    from jsim_provider.cli.main import main as run_command

    gc.freeze()
    gc.enable()
    run_command()


if __name__ == "__main__":
    main()
