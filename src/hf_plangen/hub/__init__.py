"""Checkpoint files: pinned backbones, and adapter checkpoints over them."""
