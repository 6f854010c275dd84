"""SB3 agents are downloaded from the Hugging Face Hub, through its client and cache."""

import contextlib
import json
import re
from functools import partial
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
)

from bcnoise.core.errors import InputError, describe

_WANTED = ["*.zip", "*.yml", "*normalize*.pkl"]
# The zoo's agents were published under ids that Gymnasium has since retired.
_PUBLISHED_VERSIONS = {
    **dict.fromkeys(("LunarLanderContinuous", "InvertedPendulum", "InvertedDoublePendulum", "Reacher"), 2),
    **dict.fromkeys(("Ant", "HalfCheetah", "Hopper", "Humanoid", "Swimmer", "Walker2d"), 3),
}


def download_zoo_agent(algo: str, env_id: str) -> Path:
    published = env_id.rpartition(":")[2].replace("/", "-")
    name = re.sub(r"-v\d+$", "", published)
    if name in _PUBLISHED_VERSIONS:
        published = f"{name}-v{_PUBLISHED_VERSIONS[name]}"
    return download(f"sb3/{algo}-{published}")


def download(repository: str) -> Path:
    """Return the folder in the cache that holds the agent. Where the hub cannot be reached, a cached copy is used."""
    fetch = partial(snapshot_download, repository, allow_patterns=_WANTED, ignore_patterns=["train_eval_metrics.zip"])
    try:
        return Path(fetch())
    except HFValidationError as error:
        raise InputError(f"hf:{repository} is not of the form hf:OWNER/REPO.") from error
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise InputError(f"Cannot download {repository} from Hugging Face: {_cause(error)}.") from error
    except Exception as error:  # the client passes on the errors of its HTTP library, its parser and the disk
        with contextlib.suppress(LocalEntryNotFoundError):
            cached = Path(fetch(local_files_only=True))
            if any(cached.glob("*.zip")):
                return cached
        raise InputError(f"Cannot download {repository} from Hugging Face: {_cause(error)}.") from error


def _cause(error: BaseException) -> str:
    # The client reports a refusal as a missing cache entry, and chains the real cause.
    cause = error
    if isinstance(error, LocalEntryNotFoundError):
        cause = error.__cause__ or error
    if isinstance(cause, HfHubHTTPError):
        return _refusal(cause)
    if type(cause).__name__ == "ProxyError":
        return f"the proxy refused the connection ({describe(cause)}). Check HTTPS_PROXY, or give the path of a copy"
    if isinstance(cause, json.JSONDecodeError):
        return (
            "the answer is not the hub's, and may be a login page. Log in to the network or its proxy, or give "
            "the path of a copy"
        )
    if isinstance(error, LocalEntryNotFoundError):
        return (
            f"it is not in the cache, and the hub is offline or cannot be reached ({describe(cause)}). "
            "Connect once, or give the path of a copy"
        )
    return f"the download was interrupted ({describe(cause)}). Try again, or give the path of a copy"


def _refusal(error: HfHubHTTPError) -> str:
    status = error.response.status_code
    if status == 403 or isinstance(error, GatedRepoError):
        return f"access is forbidden (HTTP {status}). Check HF_TOKEN, the repository's terms and any proxy"
    if isinstance(error, RepositoryNotFoundError) or status == 404:
        return f"the repository was not found (HTTP {status}). Check its name, or set HF_TOKEN if it is private"
    if status == 407:
        return "the proxy asks for a login (HTTP 407). Check HTTPS_PROXY"
    return f"the hub answered HTTP {status}"
