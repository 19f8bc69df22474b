"""Shell completions, tried in a real bash."""

import shutil
from pathlib import Path

import pytest

COMPLETE = """
PATH=$1:$PATH; shift
eval "$(rhagent completions bash)"
function=$(complete -p rhagent | sed 's/.*-F \\([^ ]*\\).*/\\1/')
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
"$function" rhagent "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("rhagent bat", "batch"), ("rhagent agents sh", "show"), ("rhagent batch --jo", "--jobs")],
)
def test_bash_completes_commands_and_flags(world, typed, offered):
    words = ["-c", COMPLETE, "bash", str(world.binary.parent), *typed.split()]
    assert world.spawn(*words, program=Path(shutil.which("bash"))).finish().stdout.split() == [offered]


@pytest.mark.parametrize(("shell", "opening"), [("zsh", "#compdef rhagent"), ("fish", "complete -c rhagent")])
def test_other_shells_get_a_script_of_their_own(world, shell, opening):
    script = world.cli("completions", shell).stdout
    assert opening in script and "trust-project" in script
