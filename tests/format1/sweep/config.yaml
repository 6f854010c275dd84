engine: gymnasium
env: [Pendulum-v1]
env_kwargs: {}
episodes: 2
expert: [bundled]
keep: 0.95
max_episode_steps: 20
noise: gaussian
seed: 0
seeds: 2
sigmas: [0.0, 0.5]
workers: 1
