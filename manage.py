#!/usr/bin/env python
from secondkey.cli import main

if __name__ == "__main__":
    main()
