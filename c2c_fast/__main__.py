"""`python -m c2c_fast` is the `c2c` command."""

from c2c_fast.cli import main

if __name__ == "__main__":
    main()
