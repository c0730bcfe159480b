"""Pretrained models. They import torch and transformers only when they are run."""
