"""Download SB3 agents from the Hugging Face Hub, through its client and cache."""

import re
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
)

from bcnoise.errors import InputError, describe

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
    """The folder in the cache that holds the agent. Offline, a cached copy is used."""
    try:
        return Path(
            snapshot_download(
                repository,
                allow_patterns=["*.zip", "*.yml", "*normalize*.pkl"],
                ignore_patterns=["train_eval_metrics.zip"],
            )
        )
    except HFValidationError as error:
        raise InputError(f"hf:{repository} is not of the form hf:OWNER/REPO.") from error
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise InputError(f"Cannot download {repository} from Hugging Face: {_cause(error)}.") from error


def _cause(error: BaseException) -> str:
    # The client reports a refusal as a missing cache entry, and chains the real cause.
    cause = error.__cause__ or error if isinstance(error, LocalEntryNotFoundError) else error
    if not isinstance(cause, HfHubHTTPError):
        return (
            f"it is not in the cache, and the hub is offline or cannot be reached ({describe(cause)}). "
            "Connect once, or give the path of a copy"
        )
    status = cause.response.status_code
    if status == 403 or isinstance(cause, GatedRepoError):
        return f"access is forbidden (HTTP {status}). Check HF_TOKEN, the repository's terms and any proxy"
    if isinstance(cause, RepositoryNotFoundError) or status == 404:
        return f"the repository was not found (HTTP {status}). Check its name, or set HF_TOKEN if it is private"
    return f"the hub answered HTTP {status}"
