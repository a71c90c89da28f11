"""Logs written for these tests in the formats of compute-sanitizer and ncu. None was captured from a GPU."""

METRIC = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active"


def racecheck(*lines):
    return "".join(f"========= {line}\n" for line in ("COMPUTE-SANITIZER", *lines))


def race(write, read, offset=0x90, hazards=64):
    return (
        f"Error: Race reported between Write access at gemm+{offset:#x} in gemm.cu:{write}",
        f"    and Read access at gemm+{offset + 0x70:#x} in gemm.cu:{read} [{hazards} hazards]",
        "",
    )


NO_HAZARDS = "RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"
ONE_HAZARD = "RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)"
CLEAN = racecheck(NO_HAZARDS)
RACY = racecheck(*race(1, 2), ONE_HAZARD)


def ncu(*launches):
    """Each launch is a kernel's name and the metric's value."""
    return (
        "==PROF== Connected to process 71 (/tmp/driver)\n==PROF== Disconnected from process 71\n"
        f'"ID","Process ID","Kernel Name","Block Size","CC","{METRIC}"\n"","","","","","%"\n'
    ) + "".join(f'"0","71","{name}","(128, 1, 1)","9.0","{value}"\n' for name, value in launches)


FORBIDDEN = "==PROF== Connected to process 71 (/tmp/driver)\n==ERROR== ERR_NVGPUCTRPERM - not permitted on device 0\n"
