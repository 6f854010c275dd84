# bcnoise study --config configs/study-queries.yaml
# Two demonstrations, one of them for validation. Needs the mujoco extra. The RL Zoo's SAC agent is downloaded;
# --expert takes its folder instead.
env: HalfCheetah-v5
expert: sac
sigmas: [0]
episodes: [2]
vary: ["queries=0,100000"]
seeds: 5
eval_episodes: 10
