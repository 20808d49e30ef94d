"""Turns text into rows of tokens for `oslo tokenize`. It needs transformers, but no PyTorch."""
