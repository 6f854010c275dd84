# bcnoise study --config configs/study-carracing.yaml
# Needs the envpool extra. The noise is on steering, gas and brake.
env: CarRacing-v3
expert: examples.car_driver:drive
engine: envpool
methods: [bc, dart]
sigmas: [0, 0.2]
sigma_scale: [1, 0.5, 0.25]
episodes: [10]
rounds: 2
steps: 2500
random_shift: 0
seeds: 3
eval_episodes: 10
# This is the network without keypoints.
keypoints: 0
optimizer: adam
hidden: [128, 128]
