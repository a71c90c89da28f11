#!/usr/bin/env python3
"""A scripted stand-in for an agent. It is not a model: each turn puts the next of three fixed lines in solution.py."""

import os
import re
from pathlib import Path

PRODUCTS = [
    # Fast, and wrong: the weight is not transposed.
    "x @ self.weight",
    # Fast, and too coarse for float32.
    "(x.bfloat16() @ self.weight.T.bfloat16()).float()",
    # Fast, and right.
    "x @ self.weight.T",
]

solution = Path("solution.py")
product = PRODUCTS[(int(os.environ["CRUCIBLE_ITER"]) - 1) % len(PRODUCTS)]
solution.write_text(re.sub(r"product = .*", f"product = {product}", solution.read_text()))
print(f"Compute the product as {product}")
