"""`bcnoise trials` reads the outcomes of trials that were run elsewhere, and judges the policies by them."""

from bcnoise.config.settings import TrialsSettings
from bcnoise.datasets.importers.trial_sheets import read_trials
from bcnoise.evaluation.summaries import Trials
from bcnoise.evaluation.trials import judge_trials


def trials(settings: TrialsSettings) -> Trials:
    recorded = read_trials(settings)
    result = judge_trials(recorded, settings.require_success)
    return result.replace(path=str(settings.files[0]))
