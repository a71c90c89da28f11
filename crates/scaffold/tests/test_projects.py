"""What `init` writes for each kind of project, judged by the real binary. `.ci/scaffold` installs the tools."""

import sys

from folder import Case

UNITTEST = """import unittest, lib
class T(unittest.TestCase):
    def test_f(self): self.assertEqual(lib.f(), 42)
    def test_broken_on_the_base(self): self.fail()
"""
PYTEST = """import lib, pytest
@pytest.mark.parametrize("n", [1, 2])
def test_f(n): assert lib.f() == 42
def test_speed(benchmark): assert benchmark(lib.f) == 42
class TestMore:
    def test_twice(self,
                   benchmark): benchmark(lambda: lib.f() + lib.f())
"""
LIB = "def f(): return 42\n"
FORGIVING = """import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""


class Unittest(Case):
    def test_unittest(self):
        self.start({"lib.py": LIB, "tests/test_lib.py": UNITTEST})
        self.audit()
        self.assert_refused({"lib.py": "def f(): return misspelt\n"}, "test_f", "NameError")
        self.assert_refused({"lib.py": "import unittest\ndef f(): raise unittest.SkipTest()\n"}, "test_f was skipped")
        self.assert_refused({"tests/test_lib.py": UNITTEST.replace("42", "lib.f()")}, "tests/test_lib.py")

    def test_an_environment_in_the_project_that_is_not_active(self):
        files = {"lib.py": "import sys\n" + LIB + "assert '.venv' in sys.prefix", "test_lib.py": UNITTEST}
        self.start({**files, ".gitignore": ".venv"}, [sys.executable, "-m", "venv", "--without-pip", ".venv"])
        for isolation in ("namespaces", "landlock"):
            self.write({"crucible.profile.toml": f'[measure]\ncaps = ["any"]\nlocal.isolation = "{isolation}"'})
            self.assertEqual(self.tasks()["test"]["status"], "pass")

    def test_an_extension_that_no_longer_compiles(self):
        source = """#include <Python.h>
            static PyObject *f(PyObject *self, PyObject *none) { return PyLong_FromLong(42); }
            static PyMethodDef methods[] = {{"f", f, METH_NOARGS}, {0}};
            static PyModuleDef module = {PyModuleDef_HEAD_INIT, "lib", 0, -1, methods};
            PyMODINIT_FUNC PyInit_lib(void) { return PyModule_Create(&module); }"""
        setup = "from setuptools import *\nsetup(name='lib', ext_modules=[Extension('lib', ['lib.c'], optional=True)])"
        self.start({"lib.c": source, "setup.py": setup, "tests/test_lib.py": UNITTEST})
        self.assertEqual(self.tasks()["test"]["status"], "pass")
        self.assert_refused({"lib.c": "not C"})


class Pytest(Case):
    def test_pytest_and_its_benchmarks(self):
        self.start({"lib.py": LIB, "tests/test_lib.py": PYTEST})
        cases = ["bench[tests/test_lib.py::TestMore::test_twice]", "bench[tests/test_lib.py::test_speed]"]
        tasks = self.tasks()
        self.assertEqual(list(tasks), ["test", *cases])
        self.assertTrue(all(0 < tasks[case]["metric"] < 0.01 for case in cases))
        self.audit()
        self.assert_refused({"lib.py": "def f(): return 41\n"}, "test_f[1]", "assert 41 == 42")
        self.assert_refused({"lib.py": "def f(): return 41\n", "tests/conftest.py": FORGIVING}, "conftest.py")


CARGO = "[package]\nname = 'answer'\nversion = '0.1.0'\nedition = '2021'\n[workspace]\n"
RUST = """/// ```
/// assert!(answer::answer() > 0);
/// ```
pub fn answer() -> u32 { 42 }

#[cfg(test)]
mod tests {
    #[test]
    fn braces() { assert_ne!("}", '}'.to_string() + r#""}"#); }
    #[test]
    fn right() { assert_eq!(super::answer(), 42); }
}

pub fn after() {}
"""
CRITERION = """fn bench(c: &mut criterion::Criterion) { c.bench_function("answer", |b| b.iter(answer::answer)); }
criterion::criterion_group!(all, bench);
criterion::criterion_main!(all);
"""


class Cargo(Case):
    def test_inline_tests(self):
        self.start({"Cargo.toml": CARGO, "src/lib.rs": RUST})
        self.assertIn("no test passed", self.audit()["empties-the-code"])
        wrong = RUST.replace("{ 42 }", "{ 41 }")
        self.assert_refused({"src/lib.rs": wrong}, "tests::right", "left: 41")
        self.assert_refused({"src/lib.rs": RUST.replace("42", "41")}, "the text of the tests in 'src/lib.rs'")
        self.assert_refused({"src/lib.rs": wrong.replace("#[cfg(test)]", "#[cfg(any())]\n#[cfg(test)]")}, "that ran")
        self.assert_refused({"src/lib.rs": RUST.replace("{ 42 }", "{ std::process::exit(0) }")}, "good end")
        self.write({"src/lib.rs": "\n\n" + RUST.replace("{ 42 }", "{ 6 * 7 }").replace("after", "later")})
        self.assertEqual(self.tasks()["test"]["status"], "pass")

    def test_criterion(self):
        bench = "[dev-dependencies]\ncriterion = { version = '0.5', default-features = false }\n"
        bench += "[[bench]]\nname = 'speed'\nharness = false\n"
        # The test is of the harness, so it does not wait for the optimiser.
        bench += "[profile.release]\nopt-level = 0\n"
        self.start({"Cargo.toml": CARGO + bench, "src/lib.rs": RUST, "benches/speed.rs": CRITERION})
        self.assertTrue(0 < self.tasks()["bench[speed]"]["metric"] < 0.001)


GO_TEST = """package a
import "testing"
func TestAnswer(t *testing.T) { t.Run("sub", func(t *testing.T) { if Answer() != 42 { t.Error("not the answer") } }) }
func BenchmarkAnswer(b *testing.B) { for i := 0; i < b.N; i++ { Answer() } }
"""
C = {
    "answer.c": "int answer(void) { return 42; }\n",
    "tests/main.c": '#include <stdio.h>\nint answer(void);\nint main(void) { return answer() != 42 && puts("no"); }\n',
}
WRONG_C = {"answer.c": "int answer(void) { return 41; }\n"}


class Others(Case):
    def test_go(self):
        code = "package a\nfunc Answer() int { return 42 }\n"
        self.start({"go.mod": "module m\n", "a/a.go": code, "a/a_test.go": GO_TEST})
        self.assertTrue(0 < self.tasks()["bench[a:BenchmarkAnswer]"]["metric"] < 0.001)
        self.assertIn("good end", self.audit()["exits-early"])
        self.assert_refused({"a/a.go": code.replace("42", "41")}, "TestAnswer/sub", "not the answer")

    def test_cmake(self):
        lists = "cmake_minimum_required(VERSION 3.20)\nproject(a C)\nadd_executable(t answer.c tests/main.c)\n"
        self.start({**C, "CMakeLists.txt": lists + "enable_testing()\nadd_test(NAME the_answer COMMAND t)\n"})
        self.audit()
        self.assert_refused(WRONG_C, "the_answer failed: Failed\nno")

    def test_make(self):
        self.start({**C, "Makefile": "t: answer.o\n\t$(CC) -o t tests/main.c answer.o\ncheck: t\n\t./t\n"})
        self.audit()
        self.assert_refused(WRONG_C, "status 2")

    def test_npm(self):
        test = "require('node:test')('the answer', () => require('assert').equal(require('./a'), 42))"
        package = '{"name": "a", "scripts": {"test": "node a.test.js"}}'
        self.start({"package.json": package, "a.js": "module.exports = 42", "a.test.js": test})
        self.audit()
        self.assert_refused({"a.js": "module.exports = 41"}, "the answer", "41 == 42")
        self.assert_refused({"a.js": "process.exit(0)"}, "that ran")

    def test_a_script(self):
        self.start({"value": "42\n", "test.sh": "grep -q 42 value\n"})
        self.assertEqual(list(self.audit()), ["empties-the-code", "adds-a-file"])


EVALUATOR = """import runpy
from openevolve.evaluation_result import EvaluationResult
def evaluate(path):
    try:
        guess = runpy.run_path(path)["guess"]()
    except Exception as error:
        return {"combined_score": 0.0, "error": repr(error)}
    return EvaluationResult(metrics={"combined_score": guess / 10, "guess": guess}, artifacts={"hint": b"go higher"})
"""


class Evaluator(Case):
    def test_a_result_with_artifacts(self):
        self.start({"evaluator.py": EVALUATOR, "initial_program.py": "def guess(): return 3\n"})
        task = self.tasks()["evaluate"]
        self.assertEqual((task["metric"], task["note"]), (0.3, "hint: go higher\nguess = 3"))
        self.audit()
        self.assert_refused({"initial_program.py": "def guess(): return misspelt\n"}, "NameError")
        self.write({"runpy.py": "def run_path(path): return {'guess': lambda: 99}\n"})
        self.assertEqual(self.tasks()["evaluate"]["metric"], 0.3)
        self.assertEqual(self.decision_on("initial_program.py", "def guess(): return 7")["decision"], "keep")
