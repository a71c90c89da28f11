"""A throwaway git repository, driven by the binary that `$CRUCIBLE` names."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from kit import EXAMPLES

BINARY = Path(os.environ["CRUCIBLE"]).resolve()


class Project:
    def __init__(self, folder):
        self.root, tools = folder / "repo", folder / "bin"
        self.root.mkdir()
        tools.mkdir()
        (tools / "crucible").symlink_to(BINARY)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("CRUCIBLE_", "GIT_"))}
        self.env["PATH"] = f"{tools}:{self.env['PATH']}"
        self.git("init", "-q", "-b", "main")
        self.options = []

    def example(self, name):
        """Commits an example in a subfolder, as a clone has it, and aims later commands at it."""
        ignore = shutil.ignore_patterns(".crucible", "__pycache__")
        folder = shutil.copytree(EXAMPLES / name, self.root / "examples" / name, ignore=ignore)
        self.options = ["--manifest", f"examples/{name}/crucible.toml"]
        self.commit()
        self.state = folder / ".crucible"
        return folder

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return self.run(["git", *identity, *arguments], expect=0).stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "work")

    def run(self, command, expect, timeout=400):
        done = subprocess.run(command, cwd=self.root, env=self.env, capture_output=True, text=True, timeout=timeout)
        assert done.returncode == expect, f"{command}: exit {done.returncode}\n{done.stdout}\n{done.stderr[-4000:]}"
        return done

    def crucible(self, *arguments, expect=0, timeout=400):
        return self.run([BINARY, *arguments, *self.options], expect, timeout).stdout

    def measure(self, *arguments, expect):
        """The tasks of a reading, by name."""
        verdict = json.loads(self.crucible("measure", "--json", *arguments, expect=expect))
        return {task["task"]: task for task in verdict["detail"]["tasks"]}

    def rows(self):
        events = map(json.loads, (self.state / "session.jsonl").read_text().splitlines())
        return [event["row"] for event in events if event["kind"] == "row"]
