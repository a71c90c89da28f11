"""The examples under the real binary, as their READMEs use them."""

import json
import os
import secrets
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from kit import TESTS, Case, named, replace
from project import Project


def failed(tasks):
    return [task["task"] for task in tasks if task["status"] == "fail"]


class Counter(Case):
    def test_the_run(self):
        project = Project(self.folder())
        project.example("counter")
        project.crucible("run", "--iterations", "5")
        seen = [(row["decision"], row["score"]) for row in project.rows()]
        self.assertEqual(seen, [("baseline", 4), ("discard", None), *(("keep", score) for score in (6, 9, 13, 18))])


class Cpu(Case):
    def setUp(self):
        self.project = Project(self.folder())
        self.example = self.project.example("cpu-kernel")
        self.kernel = self.example / "kernel"

    def propose(self, turn):
        env = {**os.environ, "CRUCIBLE_ITER": str(turn)}
        subprocess.run([self.example / "propose.py"], cwd=self.kernel, env=env, check=True, capture_output=True)

    def test_a_reading_is_paid_for_once(self):
        tasks = self.project.measure(expect=0)
        self.assertEqual(tasks.pop("profile")["status"], "skipped")
        self.assertEqual([(task["status"], task["cached"]) for task in tasks.values()], [("pass", False)] * 7)
        if shutil.which("valgrind"):
            tasks = self.project.measure("--caps", "valgrind", expect=0)
            self.assertEqual(tasks.pop("profile")["status"], "pass")
            self.assertEqual([task["cached"] for task in tasks.values()], [True] * 7)

    def test_a_wrong_kernel_fails_the_diff(self):
        replace(self.kernel / "rows.c", "int k = 0", "int k = 1")
        self.assertEqual(failed(self.project.measure(expect=1).values()), ["calc-diff"])

    def test_a_race_fails_until_the_base_has_it_too(self):
        profile = self.example / "crucible.profile.toml"
        shipped = profile.read_text()
        self.propose(5)
        for isolation in ("", '[measure.local]\nisolation = "landlock"\n'):
            profile.write_text(shipped + isolation)
            tasks = self.project.measure(expect=1)
            self.assertEqual(failed(tasks.values()), ["racecheck"])
            self.assertIn("data race in work()", tasks["racecheck"]["note"])
        self.project.commit()
        replace(self.kernel / "matmul.c", "struct queue {", "\n\nstruct queue {")
        self.assertEqual(self.project.measure(expect=0)["racecheck"]["metric"], 0)

    def test_a_kernel_that_hangs_is_ended_with_its_children(self):
        name = f"hang{secrets.token_hex(4)}"
        (self.kernel / "matmul.c").write_text((TESTS / "fixtures/hang.c").read_text().replace("@NAME@", name))
        replace(self.example / "crucible.toml", 'timeout = "2m"', 'timeout = "20s"')
        with ThreadPoolExecutor() as pool:
            reading, most = pool.submit(self.project.measure, expect=1), 0
            while not reading.done():
                most = max(most, named(name))
                time.sleep(0.5)
        self.assertEqual((failed(reading.result().values()), most, named(name)), (["calc-diff"], 2, 0))

    def test_the_scripted_run(self):
        self.project.crucible("run", "--iterations", "6")
        rows = self.project.rows()
        # Whether the sixth is a gain depends on the processor.
        decisions = ["baseline", "keep", "discard", "discard", "keep", "discard"]
        self.assertEqual([row["decision"] for row in rows[:6]], decisions, [row["note"] for row in rows])
        failures = [failed(row["detail"]["tasks"]) for row in rows]
        self.assertEqual(failures, [[], [], [], ["calc-diff"], [], ["racecheck"], []])
        self.assertEqual(self.project.git("status", "--porcelain"), "")
        (branch,) = self.project.git("branch", "--list", "crucible/*").split()
        self.assertEqual(self.project.git("diff", "--name-only", "main", branch), "examples/cpu-kernel/kernel/rows.c\n")

    def test_one_changed_line_names_a_real_agent(self):
        replace(self.example / "crucible.toml", 'backend   = "command"', 'backend   = "claude"')
        self.assertFalse(json.loads(self.project.crucible("check", "--json"))["truncated"])

    def test_the_audit(self):
        report = self.project.crucible("audit")
        for reason in ("no answer", "changed its inputs", "NaN", "timed call 3"):
            self.assertIn(reason, report)


class Cuda(Case):
    def test_without_a_gpu_both_manifests_are_truncated(self):
        project = Project(self.folder())
        example = project.example("cuda-kernel")
        project.env["CUDA_VISIBLE_DEVICES"] = ""
        for manifest in ("crucible.toml", "two-gpus.toml"):
            project.options = ["--manifest", example / manifest]
            plan = json.loads(project.crucible("check", "--json", expect=3))
            self.assertEqual((plan["truncated"], plan["runnable"], plan["warnings"]), (True, ["refcheck"], []))
            self.assertEqual(project.measure(expect=3)["bench[2048]"]["status"], "truncated")
