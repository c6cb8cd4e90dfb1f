"""What several tests share: small specs, random networks, and witnesses that do not use the code under test."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
