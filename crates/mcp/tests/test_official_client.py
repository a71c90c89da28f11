"""The official MCP client against `crucible broker`, with the handshake and without. Run by .ci/mcp."""

import base64
import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

TOKEN = "official-client-token"
TEMPLATES = {
    "build": {"install_cmd": "cp value built"},
    "job": {
        "slow": {"command": 'echo working; sleep 9; printf \'{"pad": "%0250000d"}\' 0 > "$OUT"'},
        "broken": {"command": "echo oops; exit 3"},
    },
    "benchmark": {"command": 'echo "{\\"metric\\": $(cat built)}" > "$OUT"'},
    "profile": {"command": 'head -c 5000000 /dev/zero > "$OUT"', "trace_ext": "bin"},
}


class OfficialClient(unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "value").write_text("7")
        env = {
            "PATH": os.environ["PATH"],
            "CRUCIBLE_BROKER_TOKEN": TOKEN,
            "CRUCIBLE_MEASURE_CAPS": "any",
            "BROKER_CODEGEN_TOOLS_DEFAULTS": json.dumps(TEMPLATES),
        }
        command = [os.environ["CRUCIBLE"], "broker", "--listen", "127.0.0.1:0"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        broker = self.enterContext(subprocess.Popen(command, cwd=folder, env=env, **pipes))
        self.addCleanup(broker.terminate)
        said = ""
        for line in broker.stdout:
            said += line
            if url := re.search(r"http://\S+/mcp", line):
                self.url = url[0]
                return
        self.fail(said)

    async def test_with_a_handshake(self):
        await self.use_the_tools("legacy")

    async def test_without_a_handshake(self):
        await self.use_the_tools("auto")

    async def use_the_tools(self, mode):
        # The slow job outlasts this time limit, so it only finishes if the connection never falls silent.
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=7, trust_env=False)
        async with http, Client(streamable_http_client(self.url, http_client=http), mode=mode) as client:
            self.assertEqual(client.protocol_version >= "2026-07-28", mode == "auto")

            async def call(tool, progress=None, **arguments):
                result = await client.call_tool(tool, arguments, progress_callback=progress)
                self.assertEqual(json.loads(result.content[0].text), result.structured_content)
                return result.structured_content

            tools = {tool.name for tool in (await client.list_tools()).tools}
            self.assertLessEqual({"codegen_benchmark", "codegen_profile", "codegen_jobs"}, tools)
            self.assertNotIn("codegen_lm_eval", tools)

            digest = (await call("codegen_build"))["digest"]
            self.assertEqual((await call("codegen_benchmark", digest=digest))["output"], {"metric": 7})
            self.assertTrue((await call("codegen_benchmark", digest=digest))["cached"])

            slow = await call("codegen_task", digest=digest, task="a", job="slow")
            self.assertEqual((slow["status"], len(slow["output"]["pad"])), ("measured", 250000))
            self.assertEqual((await call("fetch_log", id=slow["id"]))["text"], "working\n")

            notices = []

            async def cancel_when_told(_progress, _total, message):
                notices.append(message)
                await call("cancel_job", id=message.split()[1])

            cancelled = await call("codegen_task", cancel_when_told, digest=digest, task="b", job="slow")
            self.assertEqual(cancelled["status"], "error")
            self.assertRegex(notices[0], "^job [0-9a-f]{16} is running$")

            broken = await call("codegen_task", digest=digest, task="c", job="broken")
            self.assertEqual((broken["status"], broken["exit_code"], broken["log_tail"]), ("job_failed", 3, "oops"))
            self.assertEqual((await call("codegen_task", digest=digest, task="d", job="none"))["status"], "rejected")

            profiled, trace = await call("codegen_profile", digest=digest), b""
            while len(trace) < profiled["artifact_bytes"]:
                trace += base64.b64decode((await call("fetch_trace", id=profiled["id"], offset=len(trace)))["base64"])
            self.assertEqual((profiled["status"], trace == bytes(5000000)), ("profiled", True))


if __name__ == "__main__":
    unittest.main()
