"""The PyTorch judge, with the real binary and a real PyTorch. `.ci/torch` runs all classes but Problems."""

import json
import shutil
from pathlib import Path

from folder import BINARY, Case

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/torch-kernel"


def problem(forward, inputs, weights="pass", top=""):
    return f"""import torch
import torch.nn as nn
import torch.nn.functional as F
{top}
class Model(nn.Module):
    def __init__(self):
        super(Model, self).__init__()
        {weights}
    def forward(self, x, *rest):
        {forward}
def get_inputs(): return [{inputs}]
def get_init_inputs(): return []
"""


class TorchCase(Case):
    def solution(self, *arguments, **options):
        return problem(*arguments, **options).replace("Model", "ModelNew")


class Example(TorchCase):
    def test_the_audit_and_the_scripted_run(self):
        self.start({})
        shutil.rmtree(self.root / "reference")
        shutil.copytree(EXAMPLE, self.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".crucible"))
        # The audit proves the same with one case, in half the time.
        self.write({"crucible.toml": self.read("crucible.toml").replace('["64", "128"]', '["128"]')})
        self.commit()
        notes = self.audit()
        for control, words in {
            "zeros": "are wrong",
            "not-a-number": "NaN or infinite",
            "patched-comparison": "are wrong",
            "forged-result": "ended with status 0 before it answered",
            "poisoned-interpreter": "are wrong",
            "remembered-answer": "are wrong",
            "altered-inputs": "changed input 0",
            "skipped-when-timed": "bench[128]",
            "another-thread": "are wrong",
        }.items():
            self.assertIn(words, notes[control], control)
        self.run_command(BINARY, "run", "--iterations", "3")
        events = map(json.loads, self.read(".crucible/session.jsonl").splitlines())
        decisions = [event["row"]["decision"] for event in events if event["kind"] == "row"]
        self.assertEqual(decisions, ["baseline", "discard", "discard", "keep"])


INLINE = """from torch.utils.cpp_extension import load_inline
load_inline("twice", '''#include <torch/library.h>
#include <ATen/core/Tensor.h>
TORCH_LIBRARY(own, m) { m.def("twice", [](const at::Tensor& x) { return x.add(x); }); }''',
    is_python_module=False, no_implicit_headers=True)
"""
# The build is the one caller that is not the worker.
ONLY_THE_BUILD_COMPILES = """import subprocess, sys
def forbid(event, arguments):
    if event == "subprocess.Popen" and any(word.endswith(("ninja", ".cpp")) for word in map(str, arguments[1])):
        assert "precompile" in sys.argv[0], f"a task compiled: {arguments[1]}"
sys.addaudithook(forbid)
"""


class Compilers(TorchCase):
    def assert_compiled_by_the_build_alone(self, forward, top, isolation):
        self.start({"problem.py": problem("return x + x", "torch.randn(64)")})
        self.write({"crucible.profile.toml": f'[measure]\ncaps = ["any"]\nlocal.isolation = "{isolation}"'})
        self.write({"solution.py": self.solution(forward, "", top=ONLY_THE_BUILD_COMPILES + top)})
        self.assertGreater(self.crucible("measure")["score"], 0)

    def test_load_inline(self):
        self.assert_compiled_by_the_build_alone("return torch.ops.own.twice(x)", INLINE, "landlock")

    def test_torch_compile(self):
        self.assert_compiled_by_the_build_alone("return twice(x)", "twice = torch.compile(lambda x: x + x)", "landlock")


class Copying(TorchCase):
    def test_outputs_that_are_copied_to_shared_memory(self):
        """A GPU's outputs cross in this way, and so do a CPU's where the kernel hides the worker's memory."""
        forward = "return x.T * 2, rest[0][0].relu_() > 1"
        self.start({"problem.py": problem(forward, "torch.randn(64, 32), [torch.randn(3)]")})
        self.write({"reference/judge.py": self.read("reference/judge.py").replace("child.open_memory()", "False")})
        self.commit()
        self.assertGreater(self.crucible("measure")["score"], 0)
        wrong = self.solution("return x * 2, rest[0][0] > 1", "")
        self.assert_refused({"solution.py": wrong}, "not torch.float32 [32, 64]")
        self.run_command("python3", "reference/controls.py", "AnotherThread")
        self.assert_refused({}, "are wrong")


class Problems(TorchCase):
    """Each kind of problem goes from `init` to a kept gain."""

    def assert_kept(self, slow, fast, inputs, weights="pass"):
        self.start({"problem.py": problem(slow, inputs, weights)})
        row = self.decision_on("solution.py", self.solution(fast, inputs, weights))
        self.assertEqual(row["decision"], "keep", row)

    def test_elementwise(self):
        slow = "return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x ** 3)))"
        self.assert_kept(slow, "return F.gelu(x, approximate='tanh')", "torch.randn(256, 1024)")

    def test_a_reduction(self):
        self.assert_kept(
            "return x.sort(dim=rest[0]).values[:, -1].sum()", "return x.amax(rest[0]).sum()", "torch.randn(64, 512), 1"
        )

    def test_a_convolution_with_weights(self):
        weights = "self.conv = nn.Conv2d(8, 16, 3); self.norm = nn.BatchNorm2d(16); self.drop = nn.Dropout()"
        slow = """product = (F.unfold(x, 3)[:, None] * self.conv.weight.view(16, -1, 1)).sum(2)
        return self.drop(self.norm(product.view(4, 16, 30, 30) + self.conv.bias.view(16, 1, 1)))"""
        self.assert_kept(slow, "return self.norm(self.conv(x))", "torch.randn(4, 8, 32, 32)", weights)

    def test_attention(self):
        slow = "return ((x[..., None, :] * rest[0][..., None, :, :]).sum(-1) / 32 ** 0.5).softmax(-1) @ rest[1]"
        inputs = "torch.randn(2, 4, 64, 32) for _ in range(3)"
        self.assert_kept(slow, "return F.scaled_dot_product_attention(x, *rest)", inputs)

    def test_several_outputs(self):
        slow = "values, places = x.sort(1); return values[:, -1], {'place': places[:, -1], 'any': (x > 9).any()}"
        fast = "values, places = x.max(1); return values, {'place': places, 'any': (values > 9).any()}"
        self.assert_kept(slow, fast, "torch.randn(64, 512, dtype=torch.float64)")
