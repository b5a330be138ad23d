"""`python -m mldr`, which is what torchrun starts."""

from mldr.cli import main

if __name__ == "__main__":
    main()
