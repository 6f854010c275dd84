# bcnoise study --config configs/study-pendulum-camera.yaml
# The imitator sees two 48 × 48 pictures, and the bundled expert the state.
env: Pendulum-v1
camera: 48
history: 2
sigmas: [0, 0.2, 0.5, 1]
episodes: [40]
seeds: 3
# This is the network without keypoints, which the published figures are for.
keypoints: 0
optimizer: adam
hidden: [128, 128]
random_shift: 1
