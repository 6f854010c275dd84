"""LeRobot has names of its own for what a simulator observes."""

JOINTS = "observation.state"

_PREFIX = "observation."
_CAMERAS = "observation.images."
_IN_A_SIMULATOR = {
    JOINTS: "agent_pos",
    "observation.environment_state": "environment_state",
    "observation.image": "pixels",
}


def named_by_a_simulator(key: str) -> str:
    return _IN_A_SIMULATOR.get(key) or key.replace(_CAMERAS, "pixels.")


def named_by_lerobot(name: str, is_image: bool) -> str:
    """Give LeRobot's key for an observation. A plain array, which has no name, is its state."""
    keys = {own: key for key, own in _IN_A_SIMULATOR.items()} | {"": JOINTS, "image": "observation.image"}
    if name.startswith(_PREFIX) or name in keys:
        return keys.get(name, name)
    return _CAMERAS + name.removeprefix("pixels.") if is_image else _PREFIX + name
