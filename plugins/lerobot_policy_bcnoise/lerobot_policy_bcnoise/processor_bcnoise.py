"""An exported graph scales its own inputs and outputs, so its processors only apply `--rename_map`."""

from typing import Any

from lerobot.processor import AddBatchDimensionProcessorStep, RenameObservationsProcessorStep
from lerobot.processor.factory import make_policy_processor_pipelines

from .configuration_bcnoise import BcnoiseConfig


def make_bcnoise_pre_post_processors(config: BcnoiseConfig, dataset_stats: Any = None) -> Any:
    return make_bcnoise_pre_post_processors_from_pretrained(preprocessor_overrides=None)


def make_bcnoise_pre_post_processors_from_pretrained(preprocessor_overrides: dict[str, Any] | None, **_: Any) -> Any:
    renaming = (preprocessor_overrides or {}).get("rename_observations_processor", {})
    steps = [RenameObservationsProcessorStep(**renaming), AddBatchDimensionProcessorStep()]
    return make_policy_processor_pipelines(steps, [])
