"""Recordings of a made-up arm, whose joints reach each target in one step."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

JOINTS = ["base", "shoulder", "wrist"]
GOAL = np.array([35.0, -20, 60])


def reaches(count=12, goal=GOAL, steps=40, seed=0):
    """Each target is a tenth of the way to the goal."""
    rng = np.random.default_rng(seed)
    starts = rng.uniform([-50, 20, -10], [-10, 60, 30], (count, 3))
    paths = [goal + (start - goal) * 0.9 ** np.arange(steps + 1)[:, None] for start in starts]
    return [following(path) for path in paths]


def following(path, **more):
    return {"observation.state": path[:-1], "action": path[1:], **more}


def with_joint(episodes, state_of, action_of=None):
    """Add a last joint. Its state, and its action if it has one, are functions of the episode's number and steps."""
    changed = []
    for number, episode in enumerate(episodes):
        steps = np.arange(len(episode["action"]))
        own = {"observation.state": np.c_[episode["observation.state"], state_of(number, steps)]}
        if action_of:
            own["action"] = np.c_[episode["action"], action_of(number, steps)]
        changed.append(episode | own)
    return changed


def write_lerobot(folder, episodes, states=JOINTS, actions=None, fps=30):
    """Write LeRobot v2.1. An episode's `task` is a name, and its other keys have a row for each step."""
    folder = Path(folder)
    (folder / "meta").mkdir(parents=True)
    tasks = list(dict.fromkeys(episode.get("task", "reach") for episode in episodes))
    listed = []
    for number, episode in enumerate(episodes):
        steps = np.arange(len(episode["action"]))
        columns = {"timestamp": steps / fps, "frame_index": steps, "episode_index": 0 * steps + number}
        columns["task_index"] = 0 * steps + tasks.index(episode.get("task", "reach"))
        columns |= {name: np.asarray(values) for name, values in episode.items() if name != "task"}
        pq.write_table(pa.table({name: x.tolist() for name, x in columns.items()}), folder / f"{number}.parquet")
        listed.append({"episode_index": number, "length": len(steps)})
    features = {name: {"dtype": x.dtype.name, "shape": list(x.shape[1:]) or [1]} for name, x in columns.items()}
    features["observation.state"]["names"] = states
    features["action"]["names"] = actions or states
    info = {"codebase_version": "v2.1", "fps": fps, "features": features, "data_path": "{episode_index}.parquet"}
    (folder / "meta/info.json").write_text(json.dumps(info))
    (folder / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, listed)))
    named = [{"task_index": number, "task": task} for number, task in enumerate(tasks)]
    (folder / "meta/tasks.jsonl").write_text("\n".join(map(json.dumps, named)))
    return folder


def end_of(act, state, steps=150):
    for _ in range(steps):
        state = act(state)
    return state


def view_of(joints, camera=0, side=24):
    """A lit table under a blue wall, or for the second camera a green one, with a red mark that follows the joints."""
    frame = np.zeros((side, side, 3), np.uint8)
    frame[:] = [(200, 150, 60), (90, 90, 90)][camera]
    frame[: side // 3] = [(20, 40, 160), (20, 200, 40)][camera]
    frame[:, : side // 4] //= 3
    row, column = np.clip((np.asarray(joints[:2]) + 60) / 130 * side, 0, side - 3).astype(int)
    frame[row : row + 3, column : column + 3] = (255, 0, 0)
    return frame


def filmed(episodes, cameras=("front", "wrist")):
    """Give episodes in the form that `train` takes, with LeRobot's keys."""
    data = []
    for episode in episodes:
        joints = episode["observation.state"].astype(np.float32)
        seen = {"observation.state": joints}
        for camera, name in enumerate(cameras):
            seen[f"observation.images.{name}"] = np.array([view_of(one, camera) for one in joints])
        task = {"task": episode["task"]} if "task" in episode else {}
        data.append({"observations": seen, "actions": episode["action"].astype(np.float32), **task})
    return data
