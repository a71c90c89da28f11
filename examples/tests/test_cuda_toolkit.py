"""The CUDA example against NVIDIA's real compiler and sanitizer, which must be on `PATH`, with every GPU hidden."""

import subprocess

from kit import CUDA, Candidate, Case, module


class Toolkit(Case):
    def test_everything_compiles_and_a_missing_gpu_is_the_machines_fault(self):
        kernel = Candidate(CUDA, self.folder(), CUDA_VISIBLE_DEVICES="", N="256").build()
        self.assertIn(b"launch", (kernel.tree / "gemm.fatbin").read_bytes())
        kernel.sh("nvcc -ptx -arch=sm_80 -Werror all-warnings gemm.cu")
        self.assertIn("wmma.mma.sync", (kernel.tree / "gemm.ptx").read_text())
        # The driver and the canary have been built, and the real runtime has answered, by the time that this is said.
        self.assertIn("choosing a GPU", kernel.fault("calc-diff"))

    def test_the_sanitizer_takes_our_options_and_its_failure_is_not_clean(self):
        source = (CUDA / "reference/run_task.py").read_text()
        command = source.partition('RACECHECK = "')[2].partition('"')[0].split()
        log = self.folder() / "log"
        subprocess.run([*command, "--log-file", log, "true"], capture_output=True, timeout=120)
        self.assertIn("COMPUTE-SANITIZER", log.read_text())
        reports = module(CUDA / "reference/reports.py")
        self.assertRaises(reports.ReportError, reports.races, log.read_text(), {})
