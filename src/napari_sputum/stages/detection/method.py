"""What every detection method gives."""

FULL = 65535
