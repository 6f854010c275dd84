# bcnoise train --config configs/pusht-pictures.yaml
# Push-T from its pictures and the agent's position, which is the first two columns of the state.
# docs/results.md says how to make data/pusht-pictures.
env: examples.pusht:PushTPictures-v0
data: data/pusht-pictures
observe: [img, 0, 1]
relative_to: [0, 1]
history: 2
chunk: 16
execute: 4
head: l1
steps: 12000
eval_episodes: 100
monitor_episodes: 0
