"""Decoding and measuring video, images, audio and captions. It knows nothing of datasets."""
