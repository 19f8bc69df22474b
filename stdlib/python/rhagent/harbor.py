"""rhagent as an agent of Harbor: `harbor run --agent rhagent.harbor:Rhagent --model anthropic/ID`.

The task's container is the sandbox there, so every call is approved.
"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

FOLDER = "/tmp/rhagent"
# The work is there to be judged, even if the run ended at a limit.
JUDGED_EXIT_CODES = (0, 3, 4)


class Rhagent(BaseAgent):  # type: ignore[misc]
    """Copies the binary into the task's environment, and runs it there.

    `--ak home=FOLDER` gives it settings and extensions, and `--ak binary=FILE` is a build for that environment.
    """

    capabilities = AgentCapabilities(atif=True)

    def __init__(self, *args: Any, home: str | None = None, binary: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._home = home
        self._binary = binary or installed_binary()

    @staticmethod
    def name() -> str:
        """What Harbor calls it."""
        return "rhagent"

    def version(self) -> str | None:
        """That of the binary, if it runs on this machine too."""
        try:
            return subprocess.check_output([self._binary, "--version"], text=True).split()[-1]
        except OSError:
            return None

    async def setup(self, environment: BaseEnvironment) -> None:
        """Upload the binary and the home."""
        await environment.exec(f"mkdir -p {FOLDER}/home")
        await environment.upload_file(self._binary, f"{FOLDER}/rhagent")
        if self._home:
            await environment.upload_dir(self._home, f"{FOLDER}/home")
        await environment.exec(f"chmod -R a+rX {FOLDER} && chmod a+x {FOLDER}/rhagent", user="root")

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        """Run it, and leave its events and its trajectory among the logs."""
        provider, _, model = (self.model_name or "").partition("/")
        flags = ["--model", f"{provider}:{model}" if model else provider] if provider else []
        prefix = provider.upper().replace("-", "_")
        env = {name: os.environ[name] for name in (f"{prefix}_API_KEY", f"{prefix}_BASE_URL") if name in os.environ}
        env |= {"RHAGENT_HOME": f"{FOLDER}/home", "XDG_STATE_HOME": f"{FOLDER}/state"}
        logs = shlex.quote(str(self.environment_logs_dir))
        command = shlex.join([f"{FOLDER}/rhagent", "run", "--yes", "--json", *flags, "--", instruction])
        ran = await environment.exec(f"{command} </dev/null >{logs}/events.jsonl", env=env)
        await environment.exec(f"{FOLDER}/rhagent eval export >{logs}/trajectory.json", env=env)
        if ran.return_code not in JUDGED_EXIT_CODES:
            raise RuntimeError(f"rhagent exited with {ran.return_code}: {ran.stderr or ran.stdout}")

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Report the tokens and the cost."""
        file = Path(self.logs_dir) / "trajectory.json"
        if file.is_file() and file.stat().st_size > 0:
            totals = json.loads(file.read_bytes())["final_metrics"]
            context.n_input_tokens = totals["total_prompt_tokens"]
            context.n_cache_tokens = totals["total_cached_tokens"]
            context.n_output_tokens = totals["total_completion_tokens"]
            context.cost_usd = totals["total_cost_usd"]


def installed_binary() -> str:
    """The `rhagent` command that came with this package."""
    for file in metadata.files("rhagent") or []:
        if file.parts[-2:] == ("bin", "rhagent"):
            return str(Path(file.locate()).resolve())
    raise FileNotFoundError("this install of rhagent has no command; give one with --ak binary=FILE")
