"""A throwaway git repository, for which the binary that `$CRUCIBLE` names writes a judge."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

BINARY = Path(os.environ["CRUCIBLE"]).resolve()


class Case(unittest.TestCase):
    def start(self, files, before=()):
        """Commits the files, runs the command `before` if there is one, and commits what `init` then writes."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name).resolve() / "a project"
        self.root.mkdir()
        self.git("init", "-q", "-b", "main")
        self.write(files)
        if before:
            self.run_command(*before)
        self.commit()
        self.run_command(BINARY, "init")
        self.commit()
        self.assertNotIn(folder.name, self.read("crucible.toml"))

    def read(self, name):
        return (self.root / name).read_text()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def run_command(self, *command, expect=0):
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, timeout=900)
        self.assertEqual(done.returncode, expect, f"{command}\n{done.stdout}\n{done.stderr[-4000:]}")
        return done.stdout

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return self.run_command("git", *identity, *arguments)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "work")

    def crucible(self, *arguments, expect=0):
        return json.loads(self.run_command(BINARY, *arguments, "--json", expect=expect))

    def tasks(self, *arguments, expect=0):
        """The tasks of a reading, by name."""
        return {task["task"]: task for task in self.crucible("measure", *arguments, expect=expect)["detail"]["tasks"]}

    def assert_refused(self, files, *words):
        """With these files changed the candidate is invalid, and the failure's note has the words."""
        self.write(files)
        verdict = self.crucible("measure", expect=1)
        notes = " ".join([verdict["note"], *(task.get("note") or "" for task in verdict["detail"]["tasks"])])
        for word in words:
            self.assertIn(word, notes)
        self.git("checkout", "-q", ".")
        self.git("clean", "-fdq", "-e", ".crucible")

    def audit(self):
        """Passes the audit, and gives the note of each control."""
        notes = {control["name"]: control["note"] for control in self.crucible("audit")["controls"]}
        self.assertTrue(notes)
        return notes

    def decision_on(self, name, text):
        """What a run decides when its agent writes the text to that file."""
        agent = f'backend = "command"\nagent_cmd = {json.dumps(f"cat > {name} <<END{chr(10)}{text}{chr(10)}END")}'
        self.write({"crucible.toml": re.sub(r"(?m)^backend.*", lambda _: agent, self.read("crucible.toml"))})
        self.commit()
        self.run_command(BINARY, "run", "--iterations", "1")
        events = map(json.loads, self.read(".crucible/session.jsonl").splitlines())
        return [event["row"] for event in events if event["kind"] == "row"][-1]
