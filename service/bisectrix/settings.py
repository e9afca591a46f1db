"""The operator's settings: flags, then BISECTRIX_* variables, then a TOML file."""

import difflib
import os
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from bisectrix.model.errors import BadInput
from bisectrix.model.sizes import parse_size
from bisectrix_runner.config import DEFAULT_BASE_IMAGE, RunnerConfig
from bisectrix_runner.contract import SandboxKind

PREFIX = "BISECTRIX_"
CONFIG_VARIABLE = PREFIX + "CONFIG"


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


_Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_Size = Annotated[int, BeforeValidator(parse_size)]
_Path = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
_Words = Annotated[list[str], NoDecode, BeforeValidator(_split)]


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs = (one.partition("=") for one in value.split(",") if one.strip())
    return {name.strip().lower(): text.strip() for name, _, text in pairs}


_Outcome = Literal["still_fails", "fixed", "not_reproduced", "needs_information", "regression"]
_Label = Annotated[str, Field(min_length=1, max_length=50)]
_Labels = Annotated[dict[_Outcome, _Label], NoDecode, BeforeValidator(_pairs)]


def _about(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, extra="forbid")

    home: _Path = Field(
        default_factory=lambda: platformdirs.user_data_path("bisectrix"),
        description="The database, with its logs and tokens.",
    )
    cache: _Path = Field(
        default_factory=lambda: platformdirs.user_cache_path("bisectrix"),
        description="Wheels, interpreters and environments. Safe to delete and to share.",
    )
    cache_budget: _Size = _about("60G", "The cache evicts what was used least recently above this.")
    min_free_disk: _Size = _about("2G", "The cache leaves this much of the disk free.")

    index: str | None = _about(None, "A package index URL or a folder of wheels, instead of PyPI.")
    torch_index: str = _about(
        "https://download.pytorch.org/whl", "The root of the PyTorch wheel index, or of a mirror."
    )
    conda_channel: str = _about("conda-forge", "Where Pythons and compilers come from.")
    preinstalled: _Path | None = _about(
        None, "The interpreter of an installed environment to layer cells on."
    )

    sandbox: Annotated[Literal["auto", "docker", "bubblewrap", "none"], _Lower] = _about(
        "auto", "`auto`, `docker`, `bubblewrap` or `none`. `auto` never picks `none`."
    )
    base_image: str = _about(DEFAULT_BASE_IMAGE, "The image for cells with no `os` or `cuda`.")
    registry_mirror: str | None = _about(None, "A registry to pull bases from, as `host:port`.")
    bases: _Path | None = _about(None, "A table of your own bases, tried before the built-in one.")
    docker_runtime: str | None = _about(None, "A stronger container runtime, such as `runsc`.")
    docker_build_network: str | None = _about(None, "The network on which bases are built.")
    gpu_access: Annotated[Literal["auto", "toolkit", "cdi", "devices"], _Lower] = _about(
        "auto", "How Docker gets GPUs: `auto`, `toolkit`, `cdi` or `devices`."
    )
    slots: int | None = _about(None, "Runs at once on this machine. Default: by its size.", ge=1)

    timeout: float = _about(120, "Seconds for a run that names no limit.", gt=0)
    memory: _Size = _about("4G", "Memory for a run that names no limit.")
    max_timeout: float = _about(3600, "The most seconds a submitted job may ask for a run.", gt=0)
    max_memory: _Size = _about("32G", "The most memory a submitted job may ask for a run.")
    run_processes: int = _about(512, "Processes and threads in one run, per 32 cores.", ge=8)
    run_disk: _Size = _about("1G", "What one run may write.")
    run_output: _Size = _about("16M", "A run that prints more is stopped.")
    max_runs: int = _about(2000, "The most runs that a job may ask for.", ge=1)
    max_seconds: float = _about(6 * 3600, "The most seconds for a job.", gt=0)
    retries: int = _about(4, "How often a run lost to the infrastructure is tried again.", ge=0)

    repo_hosts: _Words = _about(
        ["github.com", "gitlab.com", "codeberg.org", "bitbucket.org"],
        "The hosts that repositories may be cloned from, over HTTPS; `none` for none.",
    )
    max_repo_size: _Size = _about("3G", "A clone that grows larger is given up.")
    clone_seconds: float = _about(600, "A clone that takes longer is given up.", gt=0)
    commit_build_seconds: float = _about(
        300, "The most seconds for building one commit; 0 builds none.", ge=0
    )
    max_files_size: _Size = _about("500M", "All of a job's attachments, with archives unpacked.")
    files_quota: _Size = _about("5G", "The attachments and uploads that one token may keep.")
    max_wheel_size: _Size = _about("1G", "The largest wheel that may be uploaded to `verify`.")
    hub_endpoint: str | None = _about(
        None, "A mirror of the Hugging Face hub. Default: `HF_ENDPOINT`, or the hub itself."
    )
    max_hub_size: _Size = _about("10G", "The most that a job may fetch from the hub; 0 is none.")

    model_url: str | None = _about(
        None, "An OpenAI-compatible endpoint that is sent reports, and writes scripts for them."
    )
    model: str = _about("default", "The name of the language model at that endpoint.")
    model_key: SecretStr | None = _about(None, "The API key for that endpoint.")
    model_seconds: float = _about(180, "The most seconds to wait for the model's reply.", gt=0)

    host: str = _about("127.0.0.1", "The address that the service listens on.")
    port: int = _about(8000, "The port that the service listens on.", ge=0, le=65535)
    public_url: str | None = _about(None, "The service's address as others see it, for links.")
    allowed_hosts: _Words = _about([], "More names that the service answers to.")
    private: bool = _about(False, "Even public jobs need a token to be read.")
    log_format: Literal["json", "text"] = _about("json", "The service's log: `json` or `text`.")
    active_jobs: int = _about(16, "Jobs that the service works on at once.", ge=1)
    max_queued: int = _about(100, "Unfinished jobs that one token may have.", ge=1)
    callback_hosts: _Words = _about([], "The hosts that a `callback_url` may name.")
    callback_secret: SecretStr | None = _about(None, "The key that signs callbacks.")
    keep_logs_days: int | None = _about(None, "Days to keep runs. Default: for ever.", ge=1)
    keep_files_days: int | None = _about(
        None, "Days to keep the attachments of a job that has ended. Default: for ever.", ge=1
    )
    watch_seconds: float = _about(3600, "How often to look for new releases; 0 is never.", ge=0)
    token: SecretStr | None = _about(None, "The token that `--server` sends.")

    pool: Annotated[Literal["local", "ray"], _Lower] = _about("local", "`local` or `ray`.")
    ray_address: str | None = _about(None, "A Ray cluster to join. Default: start one.")
    ray_host: str = _about("127.0.0.1", "The address by which other nodes reach this one.")
    ray_port: int = _about(6379, "The port of the cluster that the service starts.", ge=1, le=65535)
    ray_token: SecretStr | None = _about(None, "The cluster's token. Default: one kept in home.")
    runner_wait: float = _about(300, "Seconds to wait for a runner that has gone away.", ge=0)

    github_api: str = _about("https://api.github.com", "GitHub's API, or your Enterprise server's.")
    github_webhook_secret: SecretStr | None = _about(None, "Turns the webhook on.")
    github_token: SecretStr | None = _about(None, "A token for the bot, if it is not an App.")
    github_app_id: str | None = _about(None, "The GitHub App's id.")
    github_private_key: _Path | None = _about(None, "The file with the App's private key.")
    github_accounts: _Words = _about(
        [], "Users and organisations that the App serves besides its owner; `*` for all."
    )
    github_label: str = _about("bisect", "The label that starts the bot.")
    github_labels: _Labels = _about(
        {}, "Labels to set by outcome, as in `fixed=can close,needs_information=needs info`."
    )
    github_quiet: bool = _about(False, "The bot comments only when it has an answer, or is asked.")
    github_auto: _Words = _about([], "Repositories whose every new issue is triaged; `*` for all.")

    def runner_config(self) -> RunnerConfig:
        """Each of its fields takes the setting of the same name, if there is one."""
        shared = self.model_dump(include={field.name for field in fields(RunnerConfig)})
        shared["sandbox"] = None if self.sandbox == "auto" else SandboxKind(self.sandbox)
        return RunnerConfig(**shared)


def load_settings(**flags: object) -> Settings:
    """A flag that is None was not given."""
    from_file = {
        name: value
        for name, value in _read_file().items()
        if not os.environ.get(PREFIX + name.upper())
    }
    given: dict[str, Any] = from_file | {k: v for k, v in flags.items() if v is not None}
    try:
        return Settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        name, reason = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        raise BadInput(
            f"The setting {name} ({PREFIX}{name.upper()}) cannot be {first['input']!r}: {reason}"
        ) from None


def _read_file() -> dict[str, object]:
    named = os.environ.get(CONFIG_VARIABLE)
    path = Path(named) if named else platformdirs.user_config_path("bisectrix") / "config.toml"
    if not named and not path.exists():
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot read the settings in {path}: {error}. Correct that file.") from None
    values = {name.lower().replace("-", "_"): value for name, value in table.items()}
    for name in values.keys() - Settings.model_fields.keys():
        close = difflib.get_close_matches(name, list(Settings.model_fields), n=1)
        advice = f"Did you mean {close[0]}?" if close else "See docs/settings.md."
        raise BadInput(f"{path} has an unknown setting, {name}. {advice}")
    return values
