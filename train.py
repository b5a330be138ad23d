"""The `mldr` command from a checkout; with no arguments, the demo."""

from mldr.cli import main

if __name__ == "__main__":
    main()
