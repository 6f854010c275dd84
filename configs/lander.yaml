# bcnoise train --config configs/lander.yaml
# The default lander run, evaluated on enough episodes for a certificate that says something.
env: LunarLanderContinuous-v3
sigma: 0.1
eval_episodes: 1000
