"""What happened in an episode, and how it ends when a promise is broken."""

import asyncio
import hashlib
import re
from collections import Counter


class Violation(Exception):
    def __init__(self, check, text, names=()):
        super().__init__(f"{check}: {text}")
        self.check, self.names = check, names


class Trace:
    def __init__(self):
        self.lines = []
        self.counts, self.faults, self.excuses = Counter(), Counter(), Counter()
        self.violation = None
        self.has_failed = asyncio.Event()

    def note(self, who, text):
        if not self.violation:
            self.lines.append(f"{asyncio.get_running_loop().time():8.3f} {who:<10} {text}")

    def fault(self, kind, text=""):
        self.faults[kind] += 1
        self.note("FAULT", f"{kind} {text}")

    def fail(self, check, text, *names):
        """`names` choose the lines that are shown."""
        self.note("VIOLATION", text)
        self.violation = self.violation or Violation(check, text, names)
        self.has_failed.set()

    def digest(self):
        return hashlib.sha256("\n".join(self.lines).encode()).hexdigest()[:16]

    def about(self, names):
        """With the faults and the changes of leader."""
        wanted = re.compile("|".join([r"^\s*\S+ (FAULT|VIOLATION|replica|episode)", *(rf"\b{it}\b" for it in names)]))
        return [line for line in self.lines if wanted.search(line)]
