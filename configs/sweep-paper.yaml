# bcnoise sweep --config configs/sweep-paper.yaml
# The protocol of the paper's Figure 3. The agents are downloaded; --expert takes folders in their place.
env: [Pendulum-v1, LunarLanderContinuous-v3, BipedalWalker-v3]
expert: [ddpg, td3, ppo]
sigmas: [0, 0.1, 0.2, 0.3, 0.5, 1.0]
episodes: 40
seeds: 20
engine: envpool
