# bcnoise train --config configs/meta-world-camera.yaml
# The imitator sees the picture, and the gripper's position and opening. With no display, set MUJOCO_GL=osmesa.
env: MetaWorld/DoorOpen-v3
expert: metaworld.policies:SawyerDoorOpenV3Policy
camera: 96
observe: [pixels, 0, 1, 2, 3]
max_episode_steps: 150
episodes: 100
sigma: 0.2
eval_sigma: 0
monitor_episodes: 0
