"""The entry point of `python -m archwright`."""

from archwright.cli.app import main

main()
