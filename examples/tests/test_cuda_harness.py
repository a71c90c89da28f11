"""The CUDA example's harness, driver and kernel, run on the CPU against the stand-ins in fake-cuda/."""

import os
import re
import tempfile

import tool_logs as logs
from kit import CPU, CUDA, TESTS, Candidate, Case, manifest, replace

# A contained build can write there.
CACHE = tempfile.TemporaryDirectory(dir="/dev/shm")
STORE = "wmma::store_matrix_sync(corner, sums[i][j], n, wmma::mem_row_major);"


def tearDownModule():
    CACHE.cleanup()


class Files(Case):
    def test_the_manifests_differ_only_in_what_is_required(self):
        both = [manifest(CUDA / name) for name in ("crucible.toml", "two-gpus.toml")]
        advisory = [{task["name"] for task in each["measure"]["task"] if not task.pop("required", 1)} for each in both]
        self.assertEqual(advisory, [{"tensor-pipe", "two-gpu-equal"}, {"tensor-pipe"}])
        self.assertEqual(*both)

    def test_the_harness_agrees_with_the_manifest(self):
        texts = [(CUDA / name).read_text() for name in ("crucible.toml", "reference/gpu.py", "reference/run_task.py")]
        self.assertEqual(*(re.findall(r"-gencode=[\w=,]+", text) for text in texts[:2]))
        self.assertEqual(
            re.findall(r"threshold += (.+)", texts[0])[:1], re.findall(r"^TOLERANCE = (.+)", texts[2], re.M)
        )

    def test_both_examples_serve_tasks_alike(self):
        self.assertEqual(*((example / "reference/task.py").read_text() for example in (CPU, CUDA)))


class Emulated(Case):
    def kernel(self, old="", new=""):
        path = f"{TESTS}/fake-cuda/bin:{os.environ['PATH']}"
        candidate = Candidate(CUDA, self.folder(), PATH=path, FAKE_CACHE=CACHE.name, FAKE_GPUS="2", N="256")
        replace(candidate.tree / "gemm.cu", old, new)
        return candidate.build()

    def test_the_shipped_kernel_passes(self):
        kernel = self.kernel()
        self.assertIs(kernel.result("refcheck")["pass"], True)
        self.assertLess(kernel.result("calc-diff")["metric"], 1e-5)
        self.assertEqual(kernel.result("two-gpu-equal"), {"pass": True})
        self.assertEqual(kernel.result("bench"), {"metric": 1.5})

    def test_a_wrong_kernel_fails_the_diff_and_the_timing(self):
        kernel = self.kernel("start < n;", "start < DEPTH;")
        self.assertGreater(kernel.result("calc-diff")["metric"], 0.1)
        self.assertIn("timed call 1", kernel.result("bench")["note"])

    def test_other_faults_are_named(self):
        for old, new, task, note in (
            (STORE, f"if (top > 0) {STORE}", "calc-diff", "unwritten"),
            (STORE, f"{STORE} ((half *)b)[0] = half{{0}};", "calc-diff", "changed its inputs"),
            ("int launch[4]", "int shape[4]", "calc-diff", "finding `launch`"),
            ("{TILE, TILE, THREADS, 0}", "{0, TILE, THREADS, 0}", "calc-diff", "must be positive"),
            ("0.0f", "m < n ? 1e-3f : 0", "two-gpu-equal", "different bits"),
        ):
            with self.subTest(note):
                result = self.kernel(old, new).result(task)
                self.assertIs(result["pass"], False)
                self.assertIn(note, result["note"])

    def test_missing_gpus_are_the_machines_fault(self):
        kernel = self.kernel()
        self.assertIn("no such device", kernel.fault("calc-diff", FAKE_GPUS="0"))
        self.assertIn("no such device", kernel.fault("two-gpu-equal", FAKE_GPUS="1"))

    def test_racecheck_exits_0_and_still_fails_closed(self):
        kernel, working = self.kernel(), {"FAKE_CANARY_LOG": logs.RACY}
        self.assertEqual(kernel.result("racecheck", FAKE_LOG=logs.CLEAN, **working), {"findings": []})
        self.assertEqual(len(kernel.result("racecheck", FAKE_LOG=logs.RACY, **working)["findings"]), 2)
        self.assertIs(kernel.result("racecheck", FAKE_LOG=logs.racecheck(), **working)["pass"], False)
        self.assertIn("missed a known fault", kernel.fault("racecheck", FAKE_CANARY_LOG=logs.CLEAN))
        self.assertIn("incomplete", kernel.fault("racecheck", FAKE_CANARY_LOG=""))

    def test_forbidden_counters_are_the_machines_fault(self):
        kernel, working = self.kernel(), {"FAKE_CANARY_LOG": logs.ncu(("gemm", "0"))}
        self.assertEqual(kernel.result("tensor-pipe", FAKE_LOG=logs.ncu(("gemm", "31.5")), **working)["metric"], 31.5)
        self.assertIs(kernel.result("tensor-pipe", FAKE_LOG=logs.ncu(), **working)["pass"], False)
        self.assertIn("ERR_NVGPUCTRPERM", kernel.fault("tensor-pipe", FAKE_CANARY_LOG=logs.FORBIDDEN))
        self.assertIn("trying ncu", kernel.fault("tensor-pipe", PATH=kernel.path_with("ncu", "exit 1")))
