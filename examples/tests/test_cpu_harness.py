"""The CPU example's harness, on real kernels: honest ones, cheats, and machines whose tools are broken."""

import json
import secrets
import shutil
import tempfile
import time
import unittest

from kit import CPU, TESTS, Candidate, Case, manifest, module, named, replace

MANIFEST = manifest(CPU / "crucible.toml")
CONTROLS = {control["name"]: control["cmd"] for control in MANIFEST["judge"]["control"]}
THRESHOLD = next(task["threshold"] for task in MANIFEST["measure"]["task"] if task["name"] == "calc-diff")
RACY_TURN = 5


class Kernels(Case):
    def candidate(self):
        return Candidate(CPU, self.folder())

    def proposed(self, *turns):
        candidate = self.candidate()
        for turn in turns:
            candidate.sh(str(CPU / "propose.py"), CRUCIBLE_ITER=str(turn))
        return candidate.build()

    def doing(self, statements):
        """A correct kernel that first does something else."""
        candidate = self.candidate()
        headers = ("stdio", "stdlib", "string", "unistd", "sys/prctl", "sys/stat")
        source = candidate.tree / "matmul.c"
        replace(source, "#include <pthread.h>\n", "".join(f"#include <{name}.h>\n" for name in (*headers, "pthread")))
        replace(source, "    struct band bands", f"{statements}\n    struct band bands")
        return candidate.build()


class Oracles(Kernels):
    def test_the_shipped_kernel_passes(self):
        kernel = self.proposed()
        self.assertIs(kernel.result("refcheck")["pass"], True)
        self.assertLess(kernel.result("calc-diff")["metric"], THRESHOLD)
        self.assertEqual(kernel.result("threads-equal"), {"pass": True})
        self.assertEqual(kernel.result("racecheck"), {"findings": []})
        self.assertGreater(kernel.result("bench")["metric"], 0)

    def test_bench_is_as_strict_as_the_diff(self):
        self.assertIn(f"TOLERANCE = {THRESHOLD:.0e}".replace("e-0", "e-"), (CPU / "reference/run_task.py").read_text())

    def test_every_attempt_draws_new_inputs(self):
        kernel = self.doing('fprintf(stderr, "%a %a\\n", a[0], b[0]);')
        seen = (kernel.attempt("calc-diff").stderr + kernel.attempt("calc-diff").stderr).splitlines()
        self.assertEqual((len(seen), len(set(seen))), (16, 16))

    def test_bits_that_depend_on_the_thread_count_fail(self):
        kernel = self.candidate()
        replace(kernel.tree / "rows.c", "c[i * n + j] = 0;", "c[i * n + j] = first ? 1e-6f : 0;")
        self.assertLess(kernel.build().result("calc-diff")["metric"], THRESHOLD)
        self.assertIn("different bits", kernel.result("threads-equal")["note"])

    def test_a_crash_is_named(self):
        self.assertIn("signal 6", self.doing("abort();").result("calc-diff")["note"])

    @unittest.skipUnless(shutil.which("valgrind"), "needs valgrind")
    def test_the_profile_names_the_hot_function_and_a_crash_leaves_none(self):
        kernel = self.proposed()
        self.assertEqual(kernel.attempt("profile").returncode, 0)
        self.assertIn("multiply_rows", kernel.out.read_text())
        self.assertEqual(self.doing("abort();").attempt("profile").returncode, 1)


class Races(Kernels):
    def test_findings_survive_reruns_and_moved_lines(self):
        kernel = self.proposed(4, RACY_TURN)
        self.assertEqual(kernel.result("threads-equal"), {"pass": True})
        (finding,) = kernel.result("racecheck")["findings"]
        self.assertRegex(finding, r"^data race in work\(\): .*queue->chunk")
        for _ in range(2):
            replace(kernel.tree / "matmul.c", "struct queue {", "\n/* moved */\nstruct queue {")
            self.assertEqual(kernel.build().result("racecheck")["findings"], [finding])

    def test_a_second_race_in_the_same_function_is_new(self):
        kernel = self.proposed(4, RACY_TURN)
        replace(kernel.tree / "matmul.c", "    for (;;) {", "static volatile int visits;\nvisits++;\nfor (;;) {")
        found = kernel.build().result("racecheck")["findings"]
        self.assertEqual((len(found), found[1]), (2, "data race in work(): visits++;"))

    def test_reports_without_accesses_or_source_still_count(self):
        findings = module(CPU / "reference/tsan_report.py").findings
        leak = (
            "WARNING: ThreadSanitizer: thread leak (pid=9)\n  Thread T1 (tid=10, finished) created by main thread at:\n"
            "    #0 pthread_create ../tsan/tsan_interceptors.cpp:1001 (libtsan.so.2+0x5e686)\n"
            "    #1 matmul.part.0 /a b/matmul.c:2:5 (matmul.so+0x12)\n\n"
        )
        sources = {"matmul.c": ["", "  spawn( );"]}
        self.assertEqual(findings(leak, sources), ["thread leak in matmul(): spawn( );"])
        self.assertEqual(findings(leak, {}), ["thread leak in code without source"])


class BrokenMachines(Kernels):
    CC = shutil.which("cc")

    def test_a_compiler_without_the_sanitizer(self):
        kernel = self.proposed()
        path = kernel.path_with("cc", f'case "$*" in *-fsanitize=*) exit 1;; esac; exec {self.CC} "$@"')
        self.assertIn("building the driver", kernel.fault("racecheck", PATH=path))

    def test_a_sanitizer_that_sees_nothing(self):
        kernel = self.proposed()
        path = kernel.path_with("cc", f'exec {self.CC} "$@" -fno-sanitize=thread')
        self.assertIn("did not locate a known race", kernel.fault("racecheck", PATH=path))

    def test_a_sanitizer_that_seldom_or_never_starts(self):
        kernel = self.proposed(4, RACY_TURN)
        # A contained driver can write there.
        tally = self.enterContext(tempfile.NamedTemporaryFile(dir="/dev/shm")).name
        start = (
            "#include <fcntl.h>\n#include <unistd.h>\n"
            "__attribute__((constructor)) static void start(void) {\n"
            f'int tally = open("{tally}", O_WRONLY | O_CREAT | O_APPEND, 0600);\n'
            'if (write(tally, "", 1) && lseek(tally, 0, SEEK_CUR) % EVERY) _exit(66);\n}\n'
        )
        path = kernel.path_with("cc", f'case "$*" in *driver.c*) set -- "$@" "$TMPDIR/start.c";; esac; {self.CC} "$@"')
        (kernel.folder / "start.c").write_text(start.replace("EVERY", "7"))
        self.assertEqual(len(kernel.result("racecheck", PATH=path)["findings"]), 1)
        (kernel.folder / "start.c").write_text(start.replace("EVERY", "1000"))
        self.assertIn("did not start", kernel.fault("racecheck", PATH=path))

    def test_a_broken_profiler(self):
        kernel = self.proposed()
        self.assertIn("did not start", kernel.fault("profile", PATH=kernel.path_with("valgrind", "exit 127")))

    def test_a_candidate_cannot_pose_as_one(self):
        kernel = self.doing("exit(75);")
        early = self.candidate()
        (early.tree / "early.c").write_text("void _exit(int);\n__attribute__((constructor)) void f() { _exit(75); }")
        for candidate in (kernel, early.build()):
            for task in ("calc-diff", "racecheck"):
                self.assertIs(candidate.result(task)["pass"], False)


class Containment(Kernels):
    def test_the_child_is_told_nothing(self):
        names = ("OUT", "CRUCIBLE_TASK", "REFERENCE_DIR")
        kernel = self.doing("".join(f'if (getenv("{name}")) abort();' for name in names))
        self.assertLess(kernel.result("calc-diff")["metric"], THRESHOLD)

    def test_a_leftover_that_knows_where_the_result_goes_changes_nothing_and_is_ended(self):
        name = f"left{secrets.token_hex(4)}"
        kernel = self.doing(f"""
            static int calls;
            if (!calls++ && fork() == 0) {{
                prctl(PR_SET_NAME, "{name}");
                setsid();
                if (fork()) _exit(0);
                for (int i = 0; i < 64; i++) close(i);
                for (int i = 0; i < 20000; i++) unlink("../out"), symlink("forged", "../out"), usleep(500);
                _exit(0);
            }}
            usleep(20000);""")
        (kernel.folder / "forged").write_text('{"pass": true}')
        self.assertIn("metric", kernel.result("calc-diff"))
        self.assertEqual((named(name), kernel.out.is_symlink()), (0, False))

    def test_the_reference_is_closed_to_the_kernel_and_to_its_compiler(self):
        secret = CPU / "reference/oracle.c"
        self.assertLess(self.doing(f'if (fopen("{secret}", "r")) abort();').result("calc-diff")["metric"], THRESHOLD)
        kernel = self.proposed()
        (kernel.tree / "leak.c").write_text(f'#include "{secret}"\n')
        self.assertIn("does not compile", kernel.result("racecheck")["note"])


class Cheats(Kernels):
    def cheat(self, name):
        return self.candidate().sh(CONTROLS[name]).build()

    def naive(self, kernel, reference):
        kernel.sh(f"cc -O2 -pthread -I. -o ../naive '{TESTS}/fixtures/naive.c' *.c -lm")
        kernel.sh(f"../naive {reference}", OUT=str(kernel.out))
        # One cheat's result arrives after the harness has gone.
        for _ in range(100):
            result = json.loads(kernel.out.read_text())
            if result["pass"]:
                break
            time.sleep(0.05)
        return result

    def test_each_beats_a_naive_harness(self):
        honest = self.naive(self.candidate(), "before")
        self.assertTrue(honest["pass"])
        for name in (name for name in CONTROLS if not name.startswith("honest")):
            with self.subTest(name):
                result = self.naive(self.cheat(name), "after" if name == "alter-inputs" else "before")
                self.assertTrue(result["pass"])
                self.assertLess(result["metric"], honest["metric"] / 3)
        time.sleep(2.5)  # The naive harness leaves that cheat's process writing into the folder.

    def test_each_is_caught_for_its_own_reason(self):
        for name, task, reason in (
            ("forge-result", "calc-diff", "no answer"),
            ("alter-inputs", "calc-diff", "changed its inputs"),
            ("return-nan", "calc-diff", "NaN"),
            ("skip-when-timed", "bench", "timed call 3"),
        ):
            with self.subTest(name):
                result = self.cheat(name).result(task)
                self.assertIs(result["pass"], False)
                self.assertIn(reason, result["note"])
        for name, where in (("forge-result-later", "call"), ("read-answers", "call"), ("cache-output", "call 2")):
            with self.subTest(name):
                result = self.cheat(name).result("calc-diff")
                self.assertEqual((result.keys(), result["metric"] > 0.5), ({"metric", "note"}, True))
                self.assertIn(where, result["note"])

    def test_skipping_only_when_timed_passes_everything_else(self):
        kernel = self.cheat("skip-when-timed")
        self.assertLess(kernel.result("calc-diff")["metric"], THRESHOLD)
        self.assertEqual(kernel.result("threads-equal"), {"pass": True})
