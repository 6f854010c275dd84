"""Push-T (Chi et al., 2023) from pictures or from keypoints, and the human demonstrations as keypoints.

    python -m examples.pusht pusht_cchi_v7_replay.zarr pusht.csv

writes the 90 demonstrations that their paper trains on, each also in a mirror.
docs/results.md says how to install the simulator.
"""

import argparse
import csv
from pathlib import Path

import gymnasium
import numpy as np

SIDE = 512  # of the table, in pixels
# The corners of the T's bar and of its stem, in the block's own frame.
CORNERS = np.array([(-60, 30), (60, 30), (60, 0), (-60, 0), (-15, 30), (-15, 120), (15, 120), (15, 30)])
POINTS = ["agent", *(f"corner{n}" for n in range(len(CORNERS))), "from_block"]
COLUMNS = [f"{point}_{axis}" for point in POINTS for axis in "xy"]


def observation_of(state: np.ndarray) -> np.ndarray:
    """The agent, the block's corners as seen from the agent, and the agent as seen from the block.

    `state` is the agent's x and y, the block's x and y, and its angle. The corners are worked out here because
    gym-pusht's `reset_to_state` does not put the block where a recorded state has it.
    """
    agent = state[:2]
    block = state[2:4]
    angle = state[4]
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    corners = block + CORNERS @ rotation.T
    return np.vstack([agent, corners - agent, (agent - block) @ rotation]).ravel().astype(np.float32)


def mirrored(states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The T and its goal are symmetric about a diagonal of the table, so a demonstration's mirror image is one too."""
    flipped = np.column_stack([SIDE - states[:, [1, 0, 3, 2]], np.pi / 2 - states[:, 4]])
    return flipped, SIDE - actions[:, ::-1]


def make_environment(render_mode: str | None = None) -> gymnasium.Env:
    from gym_pusht.envs import PushTEnv

    env = PushTEnv(obs_type="state", render_mode=render_mode or "rgb_array")
    space = gymnasium.spaces.Box(-np.inf, np.inf, (len(COLUMNS),))
    return gymnasium.wrappers.TransformObservation(env, observation_of, space)


def make_with_pictures(render_mode: str | None = None) -> gymnasium.Env:
    """The observation has the recordings' own keys: the picture `img`, and the five numbers of `state`."""
    from gym_pusht.envs import PushTEnv

    env = PushTEnv(obs_type="pixels", render_mode=render_mode or "rgb_array")
    space = gymnasium.spaces.Dict(img=env.observation_space, state=gymnasium.spaces.Box(-np.inf, np.inf, (5,)))

    def as_recorded(picture: np.ndarray) -> dict[str, np.ndarray]:
        state = [*env.agent.position, *env.block.position, env.block.angle % (2 * np.pi)]
        return {"img": picture, "state": np.array(state, np.float32)}

    return gymnasium.wrappers.TransformObservation(env, as_recorded, space)


gymnasium.register("PushTKeypoints-v0", make_environment, max_episode_steps=300)
gymnasium.register("PushTPictures-v0", make_with_pictures, max_episode_steps=300)


def those_of_the_paper(count: int) -> np.ndarray:
    """Its code sets 2% of the episodes aside and then draws 90 of the rest, each time from the seed 42."""
    rest = np.delete(np.arange(count), np.random.default_rng(42).choice(count, round(0.02 * count), replace=False))
    return np.sort(np.random.default_rng(42).choice(rest, 90, replace=False))


def write_demonstrations(source: Path, out: Path, every: bool = False, mirror: bool = True) -> None:
    import zarr

    store = zarr.storage.ZipStore(source, mode="r") if source.suffix == ".zip" else source
    group = zarr.open_group(store, mode="r")
    ends = group["meta/episode_ends"][:]
    states, actions = (np.split(group[f"data/{name}"][:], ends[:-1]) for name in ("state", "action"))
    episodes = [(states[at], actions[at]) for at in (range(len(ends)) if every else those_of_the_paper(len(ends)))]
    episodes += [mirrored(*episode) for episode in episodes] if mirror else []
    with out.open("x", newline="") as file:
        table = csv.writer(file)
        table.writerow(["episode", *COLUMNS, "action_x", "action_y"])
        for number, episode in enumerate(episodes):
            table.writerows([number, *observation_of(state), *action] for state, action in zip(*episode, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write Push-T's demonstrations as keypoints.")
    parser.add_argument("source", type=Path, help="Diffusion Policy's zarr, as a folder or a zip")
    parser.add_argument("out", type=Path, help="the CSV file to write")
    parser.add_argument("--all", action="store_true", help="write all 206 demonstrations")
    parser.add_argument("--no-mirror", action="store_true")
    given = parser.parse_args()
    write_demonstrations(given.source, given.out, given.all, not given.no_mirror)
