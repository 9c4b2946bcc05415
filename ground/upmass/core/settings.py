"""Settings come from an argument, else the environment, else the user's config file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from upmass.core.errors import InputError


def config_file() -> Path:
    return platformdirs.user_config_path("upmass") / "config.toml"


def _read_config() -> dict[str, Any]:
    path = config_file()
    if not path.is_file():
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}.", "Mend it; it must be TOML in UTF-8.") from None


class Settings(BaseSettings):
    """Where the service, the bucket and the ledger are. Each field is also `UPMASS_<FIELD>`."""

    model_config = SettingsConfigDict(env_prefix="UPMASS_", env_ignore_empty=True, frozen=True)

    token: SecretStr | None = None
    api_url: str = "https://api.orb.spire.com"
    downlink: str | None = None
    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("upmass"))
    python36: Path | None = None
    tle_url: str = "https://sea-public.spire.sh"
    # Arguments for boto3's S3 client, for a caller that must not depend on AWS_* (a private twin).
    s3_options: dict[str, str] = Field(default_factory=dict, repr=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**{name: value for name, value in values.items() if value is not None})
        except SettingsError:
            raise InputError("UPMASS_S3_OPTIONS is not a JSON object.", "Unset it: AWS_* serves.") from None
        except ValidationError as error:
            # Never the values: one of them may be the token.
            found = "; ".join(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())
            known = ", ".join(type(self).model_fields)
            raise InputError(
                f"A setting is wrong ({found}).",
                f"Check the UPMASS_* variables and {config_file()}. The settings are {known}.",
            ) from None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, InitSettingsSource(settings_cls, _read_config())

    @field_validator("token")
    @classmethod
    def _as_pasted(cls, token: SecretStr | None) -> SecretStr | None:
        text = token.get_secret_value() if token else ""
        text = "".join(re.sub(r"(?i)^\s*(authorization:\s*)?bearer\s+", "", text).split())
        return SecretStr(text) if text else None

    @field_validator("api_url", "tle_url")
    @classmethod
    def _without_slash(cls, url: str) -> str:
        return url.strip().rstrip("/")

    @field_validator("home", "python36")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and Path(os.path.expanduser(path)).absolute()

    @property
    def cache(self) -> Path:
        """Whatever is here can be deleted: it is made again when needed."""
        return self.home / "cache"
