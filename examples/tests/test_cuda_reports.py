"""The readers of compute-sanitizer's and ncu's output."""

import tool_logs as logs
from kit import CUDA, Case, module

reports = module(CUDA / "reference/reports.py")
SOURCES = {"gemm.cu": ["  tile[i] =  x;", "y = tile[j];"]}
FOUND = ["race in gemm: tile[i] = x;", "race in gemm: y = tile[j];"]


class Racecheck(Case):
    def test_clean(self):
        self.assertEqual(reports.races(logs.CLEAN, SOURCES), [])
        self.assertEqual(reports.races(logs.CLEAN.replace("\n", "\r\n"), SOURCES), [])

    def test_findings_survive_moved_lines_other_counts_and_the_other_order(self):
        self.assertEqual(reports.races(logs.RACY, SOURCES), FOUND)
        moved = logs.racecheck(*logs.race(4, 3, offset=0x2A0, hazards=7), logs.ONE_HAZARD)
        self.assertEqual(reports.races(moved, {"gemm.cu": ["", "", *SOURCES["gemm.cu"]]}), FOUND)

    def test_warnings_headers_and_code_without_lines(self):
        log = logs.racecheck(
            "Warning: Race reported between Read access at void f<(int)2, a::b>(float *, int)+0x10 in /x y/mma.hpp:91",
            "    and Write access at stage+0x20 [2 hazards]",
            "    and Write access at gemm+0x30 in /x y/gemm.cu:1 [2 hazards]",
            "RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)",
        )
        expected = [FOUND[0], "race in stage", "race in void f<(int)2, a::b>(float *, int): mma.hpp:91"]
        self.assertEqual(reports.races(log, SOURCES), expected)

    def test_what_is_incomplete_is_never_clean(self):
        for log in (
            "",
            logs.racecheck(),
            logs.racecheck(*logs.race(1, 2)),
            logs.racecheck("ERROR SUMMARY: 0 errors"),
            logs.racecheck(logs.NO_HAZARDS, logs.NO_HAZARDS),
            logs.racecheck(logs.ONE_HAZARD),
            logs.racecheck(*logs.race(1, 2), logs.NO_HAZARDS),
            logs.racecheck(*logs.race(1, 2), "RACECHECK SUMMARY: 1 hazard displayed (9 errors, 0 warnings)"),
            logs.racecheck("Internal Sanitizer Error: a launch was lost", logs.NO_HAZARDS),
            logs.racecheck("Error: Target application terminated before first instrumented API call"),
            logs.racecheck("Error: Race reported between Write access at somewhere", logs.ONE_HAZARD),
        ):
            with self.subTest(log), self.assertRaises(reports.ReportError):
                reports.races(log, SOURCES)

    def test_no_cut_log_is_accepted(self):
        for length in range(len(logs.RACY.rstrip())):
            with self.assertRaises(reports.ReportError):
                reports.races(logs.RACY[:length], SOURCES)


class Ncu(Case):
    def read(self, log):
        return reports.percentage(log, "gemm", logs.METRIC)

    def test_values(self):
        for text, value in (("41.25", 41.25), ("9,50", 9.5), ("0", 0), ("100", 100)):
            self.assertEqual(self.read(logs.ncu(("gemm", text))), value)

    def test_only_the_named_kernel_counts(self):
        self.assertEqual(self.read(logs.ncu(("gemm_fill(int, int)", "0"), ("gemm(int, int, float *)", "7"))), 7)

    def test_what_is_not_one_percentage_is_refused(self):
        for log in (
            "",
            "==WARNING== No kernels were profiled.\n",
            logs.FORBIDDEN,
            logs.ncu(("gemm", "5")) + "==ERROR== LaunchFailed\n",
            logs.ncu(),
            logs.ncu(("other", "5")),
            logs.ncu(("gemm", "5"), ("gemm", "6")),
            logs.ncu(("gemm", "5")).replace(logs.METRIC, "another"),
            *(logs.ncu(("gemm", value)) for value in ("", "n/a", "nan", "-1", "4,812.50", "101")),
        ):
            with self.subTest(log), self.assertRaises(reports.ReportError):
                self.read(log)
