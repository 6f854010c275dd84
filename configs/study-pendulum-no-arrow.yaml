# bcnoise study --config configs/study-pendulum-no-arrow.yaml
# As study-pendulum-camera.yaml, with the arrow that shows the last torque left out of the picture.
env: examples.pendulum_without_arrow:PendulumWithoutArrow-v0
expert: bcnoise/experts/bundled/Pendulum-v1.safetensors
camera: 48
history: 2
sigmas: [0, 0.5]
episodes: [40]
seeds: 3
# This is the network without keypoints, which the published figures are for.
keypoints: 0
optimizer: adam
hidden: [128, 128]
random_shift: 1
