"""Settings come from an argument, else the environment, else the user's config file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, InitSettingsSource, SettingsConfigDict, SettingsError

from upmass.core.errors import InputError
from upmass.core.home import CACHE, make_private


def config_file() -> Path:
    """Return the path of the user's config file, which need not exist."""
    return platformdirs.user_config_path("upmass") / "config.toml"


def read_config() -> dict[str, Any]:
    """Return the settings in the user's config file."""
    path = config_file()
    if not path.is_file():
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}.", "Fix it: it must be TOML in UTF-8.") from None


def bare_token(text: str) -> str:
    """Return a pasted token without its `Bearer ` prefix and whitespace."""
    return "".join(re.sub(r"(?i)^\s*(authorization:\s*)?bearer\s+", "", text).split())


class Settings(BaseSettings):
    """Where the service, the bucket and the ledger are.

    Each setting comes from its argument, else from the environment variable `UPMASS_<NAME>`, else from the
    user's `config.toml`. An argument of None counts as not given.

    Attributes:
        token: The Tasking API's bearer token. A pasted `Bearer ` prefix and whitespace are removed.
        api_url: The Tasking API's address. Default: Spire's service.
        downlink: Where downlinked files arrive, as `s3://bucket/prefix`.
        store: An S3 prefix in which a team shares its ledger, as `s3://bucket/prefix`. `none` turns off one
            that the environment or the config file names.
        home: The folder for the ledger and the cache. Default: the user's data folder.
        python36: A Python 3.6 interpreter for rehearsals.
        cuda: A CUDA toolkit for rehearsals: a folder with `bin/nvcc`.
        samples: A folder of NVIDIA's CUDA samples, for rehearsals.
        tle_url: The address that serves the satellites' TLEs.
        s3_options: Arguments for boto3's S3 client, for a caller that must not depend on `AWS_*`.

    Raises:
        InputError: A setting is unknown or invalid, or the config file cannot be read.
    """

    model_config = SettingsConfigDict(env_prefix="UPMASS_", env_ignore_empty=True, frozen=True)

    token: SecretStr | None = None
    api_url: str = "https://api.orb.spire.com"
    downlink: str | None = None
    store: str | None = None
    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("upmass"))
    python36: Path | None = None
    cuda: Path | None = None
    samples: Path | None = None
    tle_url: str = "https://sea-public.spire.sh"
    s3_options: dict[str, str] = Field(default_factory=dict, repr=False)

    def __init__(
        self,
        *,
        token: str | SecretStr | None = None,
        api_url: str | None = None,
        downlink: str | None = None,
        store: str | None = None,
        home: Path | str | None = None,
        python36: Path | str | None = None,
        cuda: Path | str | None = None,
        samples: Path | str | None = None,
        tle_url: str | None = None,
        s3_options: dict[str, str] | None = None,
        **values: Any,
    ) -> None:
        values |= {"token": token, "api_url": api_url, "downlink": downlink, "store": store, "home": home}
        values |= {"python36": python36, "cuda": cuda, "samples": samples}
        values |= {"tle_url": tle_url, "s3_options": s3_options}
        try:
            super().__init__(**{name: value for name, value in values.items() if value is not None})
        except SettingsError:
            raise InputError(
                "UPMASS_S3_OPTIONS is not a JSON object.", "Unset it, and use the AWS_* variables."
            ) from None
        except ValidationError as error:
            # The message leaves out the values, because one of them may be the token.
            found = "; ".join(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())
            known = ", ".join(type(self).model_fields)
            raise InputError(
                f"A setting is wrong ({found}).",
                f"Check the UPMASS_* variables and {config_file()}. The settings are {known}.",
            ) from None

    @classmethod
    def settings_customise_sources(cls, *args: Any, **sources: Any) -> tuple[Any, ...]:
        """Tell pydantic-settings the order: arguments, then the environment, then the config file."""
        return sources["init_settings"], sources["env_settings"], InitSettingsSource(cls, read_config())

    @field_validator("token")
    @classmethod
    def _without_header_text(cls, token: SecretStr | None) -> SecretStr | None:
        text = bare_token(token.get_secret_value() if token else "")
        return SecretStr(text) if text else None

    @field_validator("api_url", "tle_url")
    @classmethod
    def _without_slash(cls, url: str) -> str:
        return url.strip().rstrip("/")

    @field_validator("store")
    @classmethod
    def _as_s3_address(cls, url: str | None) -> str | None:
        if url is None or url.strip().lower() in ("", "none"):
            return None
        if not (address := re.fullmatch(r"(?i:s3)://([\w.-]+)(?:/+(.*?))?/*", url.strip())):
            raise ValueError("write it as s3://bucket/prefix")
        return f"s3://{address[1]}/{address[2] or ''}".rstrip("/")

    @field_validator("home", "python36", "cuda", "samples")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and Path(os.path.expanduser(path)).absolute()

    @property
    def cache(self) -> Path:
        """The cache folder. It is safe to delete, because its contents are rebuilt when needed.

        Reading this property creates the folder with private permissions, so that other users can never read
        what is cached.
        """
        make_private(self.home, CACHE)
        return self.home / CACHE
