import argparse
import os
import sys

import django

SMALLEST = 300  # enough to hold every kind of action, which the planted faults need


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.soak", description="Run actions while things are killed, then check the providers' books."
    )
    parser.add_argument("--size", type=int, default=10_000, help=f"actions, at least {SMALLEST}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=30, help="give up if sending them takes longer")
    options = parser.parse_args()
    if options.size < SMALLEST:
        parser.error(f"--size must be at least {SMALLEST}")
    os.environ["DJANGO_SETTINGS_MODULE"] = "secondkey.settings"
    django.setup()
    from bench.soak.run import soak

    sys.exit(0 if soak(options.size, options.seed, options.minutes) else 1)


main()
