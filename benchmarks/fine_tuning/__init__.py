"""The loader as policies are fine-tuned: a shuffled first epoch of real footage, resized to 224x224."""
