"""The teacher's training loop, distillation and policy selection."""
