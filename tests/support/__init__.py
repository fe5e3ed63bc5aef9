"""What tests share. The fixtures are in conftest.py, and docs/development.md describes both."""

from support.waiting import consistently, eventually

__all__ = ["consistently", "eventually"]
