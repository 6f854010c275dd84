"""Run `lerobot-eval`, and keep in steps.npz what the policy was given and what it gave."""

import numpy as np
from lerobot.scripts.lerobot_eval import main
from lerobot_policy_bcnoise.modeling_bcnoise import BcnoisePolicy

steps = {"joints": [], "frames": [], "actions": []}


def noting(policy, batch, select=BcnoisePolicy.select_action):
    action = select(policy, batch)
    steps["joints"].append(batch["observation.state"].numpy().copy())
    steps["frames"].append((255 * batch["observation.image"]).round().byte().permute(0, 2, 3, 1).numpy())
    steps["actions"].append(action.numpy().copy())
    return action


if __name__ == "__main__":
    BcnoisePolicy.select_action = noting
    main()
    np.savez("steps.npz", **steps)
