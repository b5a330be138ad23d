"""What happens at test time, and what keeps a training run safe."""
