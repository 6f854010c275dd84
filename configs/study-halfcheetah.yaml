# bcnoise study --config configs/study-halfcheetah.yaml
# Needs the mujoco extra. The RL Zoo's SAC agent is downloaded; --expert takes its folder instead.
env: HalfCheetah-v5
expert: sac
methods: [bc, dart, dagger]
sigmas: [0, 0.1, 0.3]
episodes: [10]
rounds: 2
seeds: 5
eval_episodes: 20
