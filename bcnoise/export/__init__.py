"""An export writes a policy for another runtime: ONNX, Stable-Baselines3 or C."""
