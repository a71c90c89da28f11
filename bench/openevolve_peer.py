"""OpenEvolve with its default settings, on a scripted model that proposes the benchmark's edits in order."""

from __future__ import annotations

import itertools
import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from kit import timed

# A careful evaluator: no self-check, no profile, nothing after a failed diff, and the rest side by side.
EVALUATOR = """
import random, time

def evaluate(path):
    text = open(path).read()
    spend("diff")
    if "wrong" in text:
        return {"combined_score": 0.0}
    spend("timing", "equality", "race")
    if "racy" in text:
        return {"combined_score": 0.0}
    secs = 100 * 0.9 ** text.count("gain") * 1.05 ** text.count("slow") * random.gauss(1, 0.003)
    return {"combined_score": 100 / secs}

def spend(*tasks):
    with open(LEDGER, "a") as ledger:
        print(sum(COSTS[task] for task in tasks), file=ledger)
    time.sleep(max(COSTS[task] for task in tasks))
"""


def serve_model(fates: list[str], turn: float) -> ThreadingHTTPServer:
    edits = itertools.cycle(enumerate(fates))

    class Model(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            line, fate = next(edits)
            time.sleep(turn)
            edit = f"<<<<<<< SEARCH\n# line {line} plain\n=======\n# line {line} {fate}\n>>>>>>> REPLACE"
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": edit}}
            body = json.dumps({"id": "1", "object": "chat.completion", "model": "script", "choices": [choice]}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def run(
    program: str, root: Path, fates: list[str], costs: dict[str, float], turn: float, workers: int
) -> tuple[float, float, int]:
    """The wall time, the task time, and the gains in the best program."""
    ledger = root / "ledger"
    (root / "program.py").write_text("".join(f"# line {line} plain\n" for line in range(len(fates))))
    (root / "evaluator.py").write_text(f"COSTS, LEDGER = {costs!r}, {str(ledger)!r}\n{EVALUATOR}")
    server = serve_model(fates, turn)
    model = {"api_base": f"http://127.0.0.1:{server.server_port}/v1", "api_key": "none", "models": [{"name": "script"}]}
    config = {"llm": model, "evaluator": {"parallel_evaluations": workers, "cascade_evaluation": False}}
    (root / "config.yaml").write_text(json.dumps(config))
    arguments = ["program.py", "evaluator.py", "--config", "config.yaml", "--iterations", str(len(fates))]
    wall = timed([program, *arguments, "--output", "out"], root, {"PATH": os.environ["PATH"], "HOME": str(root)}).secs
    server.shutdown()
    gains = (root / "out/best/best_program.py").read_text().count("gain")
    return wall, sum(map(float, ledger.read_text().split())), gains
