"""An overhead crane, and a sampling MPC that reads its true state. The sensors give only noisy positions."""

import gymnasium
import numpy as np

TROLLEY = 20.0  # kg
LOAD = 10.0  # kg
ROPE = 1.0  # m
GRAVITY = 9.81  # m/s²
STEP = 0.1  # s, between commands
FORCE = 60.0  # N, at most
SWAY_LIMIT = np.radians(12)  # the constraint
SENSOR_NOISE = np.array([0.002, np.radians(0.1)])  # standard deviations, in m and rad
TOLERANCE = np.array([0.05, np.radians(1.5), 0.05, np.radians(4)])  # of each part of the state, for success


def advance(state: np.ndarray, force: np.ndarray | float) -> np.ndarray:
    """One step on. A state is the trolley's distance from the target, the rope's angle, and their rates."""
    position, angle, speed, spin = state
    for _ in range(2):
        sin = np.sin(angle)
        cos = np.cos(angle)
        acceleration = (force + LOAD * sin * (ROPE * spin**2 + GRAVITY * cos)) / (TROLLEY + LOAD * sin**2)
        speed = speed + STEP / 2 * acceleration
        spin = spin - STEP / 2 * (acceleration * cos + GRAVITY * sin) / ROPE
        position = position + STEP / 2 * speed
        angle = angle + STEP / 2 * spin
    return np.array([position, angle, speed, spin])


class Crane(gymnasium.Env):
    """Bring a swinging load to rest over the target, from up to 3 m away, without ever passing the sway limit."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = gymnasium.spaces.Box(-FORCE, FORCE, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 4) * [3, np.radians(4), 0.2, np.radians(10)]
        self.has_swayed = False
        return self.measure(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.state = advance(self.state, float(action[0]))
        sways = bool(abs(self.state[1]) > SWAY_LIMIT)
        self.has_swayed |= sways
        at_rest = bool((np.abs(self.state) < TOLERANCE).all())
        info = {"cost": float(sways), "is_success": at_rest and not self.has_swayed}
        return self.measure(), -STEP * float(np.abs(self.state[:2]).sum()), False, False, info

    def measure(self) -> np.ndarray:
        return self.np_random.normal(self.state[:2], SENSOR_NOISE).astype(np.float32)


gymnasium.register("Crane-v0", Crane, max_episode_steps=80)


class MPC:
    """The cross-entropy method over smooth force profiles, started from the last step's plan."""

    HORIZON = 24
    KNOTS = 9
    SAMPLES = 128
    ELITE = 12
    ROUNDS = 3
    WEIGHTS = np.array([4.0, 20.0, 1.0, 1.0])  # of the state's squares

    def __init__(self, env: gymnasium.Env, rng: np.random.Generator) -> None:
        self.plant = env.unwrapped
        self.rng = rng
        self.plan = np.zeros(self.HORIZON)
        times = np.arange(self.HORIZON)
        knots = np.linspace(0, self.HORIZON - 1, self.KNOTS)
        self.ramps = np.array([np.interp(times, knots, one) for one in np.eye(self.KNOTS)])

    def __call__(self, observation: np.ndarray) -> list[float]:
        self.plan = np.append(self.plan[1:], 0)
        spread = np.clip(20 * np.abs(self.plant.state).sum(), 1, 15)
        for _ in range(self.ROUNDS):
            changes = spread * self.rng.standard_normal((self.SAMPLES, self.KNOTS)) @ self.ramps
            plans = np.clip(self.plan + changes, -FORCE, FORCE)
            self.plan = plans[np.argsort(self.costs(plans))[: self.ELITE]].mean(axis=0)
            spread = spread / 2
        return [self.plan[0]]

    def costs(self, plans: np.ndarray) -> np.ndarray:
        states = [np.repeat(self.plant.state[:, None], len(plans), axis=1)]
        for forces in plans.T:
            states.append(advance(states[-1], forces))
        course = np.array(states)
        beyond_the_margin = np.maximum(np.abs(course[:, 1]) - 0.75 * SWAY_LIMIT, 0)
        of_the_states = (self.WEIGHTS @ course**2 + 2000 * beyond_the_margin).sum(axis=0)
        return of_the_states + 1e-3 * (plans**2).sum(axis=1)
