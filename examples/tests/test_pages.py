"""Runs the projects in docs/recipes.md and docs/harness.md, taking their files and commands from the pages."""

import json
import re

from kit import EXAMPLES, Case, replace
from project import Project

DOCS = EXAMPLES.parent / "docs"
#: By heading. The part before the first is the page's title.
RECIPES = {text.partition("\n")[0]: text for text in re.split(r"^## ", (DOCS / "recipes.md").read_text(), flags=re.M)}


def lay_out(project, text):
    """Writes each block whose first line is a comment that names a file, and returns the others as one script."""
    commands = []
    for block in re.findall(r"^```\w*\n(.*?)^```$", text, re.M | re.S):
        if name := re.match(r"(?:#|//) ([\w/]+\.[\w.]+)\n", block):
            (project.root / name[1]).parent.mkdir(exist_ok=True)
            (project.root / name[1]).write_text(block)
        else:
            commands.append(block)
    return "".join(commands)


class Pages(Case):
    def follow(self, *texts):
        """Lays the texts out in one folder, and keeps the commands of the last."""
        self.project = Project(self.folder())
        for text in (RECIPES["# Recipes"], *texts):
            self.commands = lay_out(self.project, text)
        return self.project.root

    def answer(self, expect=0):
        return json.loads(self.project.run(["sh", "-ec", self.commands], expect).stdout)

    def test_every_recipe_has_a_test(self):
        self.assertEqual(len(RECIPES) - 1, 5)

    def test_hyperfine(self):
        root = self.follow(RECIPES["hyperfine"])
        self.assertTrue(0 < self.answer()["score"] < 60)
        replace(root / "transpose.c", "= in[i][j]", "= 0")
        self.assertFalse(self.answer(expect=1)["valid"])

    def test_google_benchmark(self):
        root = self.follow(RECIPES["Google Benchmark"])
        self.assertGreater(self.answer()["score"], 100)
        replace(root / "bench.cpp", "    for (auto _", '    state.SkipWithError("no input");\n    for (auto _')
        self.assertFalse(self.answer(expect=1)["valid"])

    def test_pytest_benchmark(self):
        root = self.follow(RECIPES["pytest-benchmark"])
        self.assertTrue(0 < self.answer()["score"] < 60)
        replace(root / "primes.py", "range(2, below)", "range(3, below)")
        self.assertFalse(self.answer(expect=1)["valid"])

    def test_the_gate(self):
        root = self.follow(RECIPES["hyperfine"], RECIPES["A gate in CI"])
        replace(root / "transpose.c", "int main(void) {", "#include <unistd.h>\nint main(void) {\nusleep(PAUSE);")
        for branch, pause in (("main", 70_000), ("slower", 200_000), ("faster", 0)):
            self.project.git("checkout", "-q", "-B", branch)
            (root / "block.h").write_text(f"#define BLOCK 8\n#define PAUSE {pause}\n")
            self.project.commit()
        self.assertEqual(self.answer()["outcome"], "better")
        self.project.git("checkout", "-q", "slower")
        self.assertEqual(self.answer(expect=1)["outcome"], "worse")

    def test_the_evaluator(self):
        self.follow(RECIPES["hyperfine"], RECIPES["The evaluator of another search tool"])
        best = self.answer()
        self.assertTrue(best["score"] > 0 and best["log2_block"] in range(7))

    def test_the_small_harness(self):
        self.follow((DOCS / "harness.md").read_text())
        self.assertEqual(self.project.measure(expect=0)["bench"]["status"], "pass")
        self.assertIn("not the input in order", self.project.run(["sh", "-ec", self.commands], 0).stdout)
