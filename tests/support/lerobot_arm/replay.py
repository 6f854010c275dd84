"""Give a policy's actions along given.npz as LeRobot's own loaders run it: python -m lerobot_arm.replay FOLDER

Each array is by step and then by episode. The policy is first saved by LeRobot and loaded again.
"""

import importlib.util
import sys

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.envs.utils import prepare_canonical_observation
from lerobot.policies import get_policy_class, make_pre_post_processors
from lerobot.utils.import_utils import register_third_party_plugins

if __name__ == "__main__":
    assert importlib.util.find_spec("bcnoise") is None
    register_third_party_plugins()
    kind = get_policy_class(PreTrainedConfig.from_pretrained(sys.argv[1]).type)
    kind.from_pretrained(sys.argv[1]).save_pretrained("saved")
    policy = kind.from_pretrained("saved")
    before, after = make_pre_post_processors(policy.config, "saved")
    given = dict(np.load("given.npz"))
    tasks = given.pop("tasks").tolist()
    draws = iter(given.pop("noise"))
    actions = []
    scores = []
    for step in range(len(given["observation.state"])):
        batch = prepare_canonical_observation({key: steps[step] for key, steps in given.items()}) | {"task": tasks}
        noise = None if policy.count_queued_actions() else torch.from_numpy(next(draws))
        actions.append(after(policy.select_action(before(batch), noise=noise)).numpy())
        scores.append(policy.unfamiliarity)
    np.savez("found.npz", actions=actions, scores=scores)
