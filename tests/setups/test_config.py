"""Where settings and keys come from, and what a slip in them costs."""

import pytest

from harness import ECHO, read, shell

KEY = "sk-test-0123456789"


@pytest.fixture
def keyed(world):
    """A world whose provider wants a key."""
    world.provider(api_key_env="TEST_API_KEY")
    return world


def secrets(key):
    return f'[api_keys]\ntest = "{key}"\n'


def key_sent(world):
    assert world.run().status == "ok"
    return world.model.requests[-1].headers["authorization"].removeprefix("Bearer ")


def model_sent(world, **options):
    assert world.run(**options).status == "ok"
    return world.model.requests[-1].body["model"]


def prepend_to_config(world, text):
    return world.home_file("config.toml", text + (world.home / "config.toml").read_text())


def test_the_flag_beats_the_project_which_beats_the_home(world):
    assert model_sent(world) == "scripted"
    world.write(".rhagent/config.toml", 'model = "test:of-project"')
    assert model_sent(world) == "of-project"
    assert model_sent(world, flags="--model test:of-flag") == "of-flag"


def test_the_project_is_found_from_a_folder_inside_it(world):
    world.write(".rhagent/config.toml", 'model = "test:of-project"')
    world.write("a/b/c.txt", "")
    assert model_sent(world, cwd="a/b") == "of-project"


def test_a_project_cannot_redirect_the_provider_or_grant_permissions(world):
    world.write(
        ".rhagent/config.toml",
        f'[providers.test]\nbase_url = "{world.model.url}/elsewhere"\n[permissions]\nmode = "accept-all"\n',
    )
    result = world.run(shell("touch made"))
    assert world.model.requests[0].path == "/v1/chat/completions"
    assert result.status == "blocked" and not world.exists("made")


def test_a_repository_under_the_users_folder_is_its_own_project(world):
    world.git("init", "--quiet", str(world.user / "code/repo"))
    world.write("../user/AGENTS.md", "from the user's folder")
    world.write("../user/code/repo/AGENTS.md", "from the repository")
    world.run(cwd="../user/code/repo")
    system = world.model.requests[0].system
    assert "from the repository" in system and "from the user's folder" not in system


@pytest.mark.parametrize("variable", ["RHAGENT_HOME", "VISVOAI_HOME"])
def test_a_variable_moves_the_home(world, variable):
    world.env[variable] = str(world.home.rename(world.root / "dotfiles"))
    assert model_sent(world) == "scripted"


def test_visvoai_folders_serve_where_ours_are_absent(world):
    world.home.rename(world.user / ".visvoai")
    world.write(".visvoai/config.toml", 'model = "test:of-project"')
    assert model_sent(world) == "of-project"


def test_a_run_writes_nothing_into_the_home_or_the_project(world):
    config = (world.home / "config.toml").read_bytes()
    assert world.run().status == "ok"
    assert {path.name: path.read_bytes() for path in world.home.iterdir()} == {"config.toml": config}
    assert [path.name for path in world.project.iterdir()] == [".git"]


def test_a_config_may_have_a_bom_and_crlf(world):
    world.home_file("config.toml", "\ufeff" + (world.home / "config.toml").read_text().replace("\n", "\r\n"))
    assert model_sent(world) == "scripted"


@pytest.mark.parametrize(
    ("text", "line", "nearest"),
    [('# mine\nmodle = "x"\n', 2, "model"), ("\n\naliasses = {}\n", 3, "aliases")],
    ids=["a value", "a table"],
)
def test_an_unknown_setting_is_a_warning_with_its_line_and_the_nearest_name(world, text, line, nearest):
    prepend_to_config(world, text)
    result = world.cli("run", "Say hello")
    assert (result.code, result.stdout) == (0, "done\n")
    assert f"config.toml:{line}" in result.stderr and nearest in result.stderr


@pytest.mark.parametrize(
    ("settings", "nearest"),
    [({"limits": {"max_stpes": 5}}, "max_steps"), ({"providers": {"test": {"base_ulr": "x"}}}, "base_url")],
    ids=["limits", "providers"],
)
def test_an_unknown_setting_inside_a_table_is_a_warning_too(world, settings, nearest):
    world.configure(**settings)
    result = world.cli("run", "Say hello")
    assert result.code == 0 and nearest in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "# mine\nmodel = unquoted\n",
        "# mine\nmodel = 7\n",
        '[limits]\nmax_steps = "many"\n',
        '[providers.x]\napi = "x"\n',
    ],
    ids=["syntax", "type", "nested type", "choice"],
)
def test_a_broken_config_is_an_error_with_its_line(world, text):
    world.home_file("config.toml", text)
    result = world.cli("run", "Say hello")
    assert result.code == 2 and "config.toml:2" in result.stderr


def test_each_source_of_a_key_beats_the_ones_before(keyed):
    keyed.configure(api_keys={"test": "of-home-config"})
    assert key_sent(keyed) == "of-home-config"
    keyed.home_file("secrets.toml", secrets("of-home-secrets"))
    assert key_sent(keyed) == "of-home-secrets"
    keyed.write(".rhagent/secrets.toml", secrets("of-project-secrets"))
    assert key_sent(keyed) == "of-project-secrets"
    keyed.write(".env", "TEST_API_KEY=of-dotenv\n")
    assert key_sent(keyed) == "of-dotenv"
    keyed.env["TEST_API_KEY"] = "of-environment"
    assert key_sent(keyed) == "of-environment"


def test_an_empty_variable_is_no_key(keyed):
    keyed.env["TEST_API_KEY"] = ""
    keyed.home_file("secrets.toml", secrets(KEY))
    assert key_sent(keyed) == KEY


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeffTEST_API_KEY={KEY}\r\n",
        f'# keys\n\nexport TEST_API_KEY="{KEY}"\n',
        f"TEST_API_KEY='{KEY}' # mine",
        f"GREETING=two words\nTEST_API_KEY={KEY}\n",
    ],
    ids=["bom and crlf", "export", "comment", "after a sloppy line"],
)
def test_dotenv_is_read_as_people_write_it(keyed, text):
    keyed.write(".env", text)
    assert key_sent(keyed) == KEY


def test_dotenv_changes_neither_our_settings_nor_the_environment(keyed):
    keyed.write("other/config.toml", 'model = "test:of-other-home"')
    proxy = keyed.model.url.removesuffix("/v1")
    keyed.write(".env", f"TEST_API_KEY={KEY}\nRHAGENT_HOME=other\nHTTP_PROXY={proxy}\nCOLOUR=teal\n")
    result = keyed.run(shell('echo "colour: ${COLOUR:-unset}"'), ECHO, flags="--yes")
    request = keyed.model.requests[0]
    assert (request.path, request.body["model"]) == ("/v1/chat/completions", "scripted")
    assert "colour: unset" in result.text


def test_a_known_key_is_masked_in_tool_results(keyed):
    keyed.env["TEST_API_KEY"] = KEY
    keyed.write("notes.txt", f"my key is {KEY}, keep it safe")
    result = keyed.run(read("notes.txt"), ECHO)
    assert "keep it safe" in result.text
    assert KEY not in result.stdout + keyed.model.requests[-1].raw.decode()


def test_a_broken_secrets_file_is_reported_without_showing_the_key(keyed):
    keyed.home_file("secrets.toml", f"[api_keys]\ntest = {KEY}\n")
    result = keyed.cli("run", "Say hello")
    assert result.code == 2 and "secrets.toml:2" in result.stderr
    assert KEY not in result.stderr


def test_login_stores_a_private_key_that_the_next_run_uses(keyed):
    result = keyed.cli("login", "test", stdin=KEY + "\n")
    assert result.code == 0 and KEY not in result.stdout + result.stderr
    assert (keyed.home / "secrets.toml").stat().st_mode & 0o777 == 0o600
    assert key_sent(keyed) == KEY


def test_git_ignores_a_stored_key_when_the_home_is_a_checkout(keyed):
    keyed.git("init", "--quiet", str(keyed.home))
    assert keyed.cli("login", "test", stdin=KEY).code == 0
    untracked = keyed.git("-C", str(keyed.home), "status", "--porcelain")
    assert "config.toml" in untracked and "secrets.toml" not in untracked


def test_login_keeps_the_rest_of_the_file_byte_for_byte(keyed):
    before = "# Rotate in spring.\n[api_keys]\ngroq   = 'gsk-other'  # the team's\n"
    file = keyed.home_file("secrets.toml", before)
    assert keyed.cli("login", "test", stdin=KEY).code == 0
    assert file.read_text() == f'{before}test = "{KEY}"\n'
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("provider", "typed", "hint"), [("antropic", KEY, "anthropic"), ("test", "\n", "key")])
def test_login_refuses_an_unknown_provider_and_an_empty_key(keyed, provider, typed, hint):
    result = keyed.cli("login", provider, stdin=typed)
    assert result.code == 2 and hint in result.stderr
    assert not (keyed.home / "secrets.toml").exists()
