"""Embeddings of texts and images from pretrained models."""

from parzax._encoders._embedding import Encoder, compute_embeddings

__all__ = ["Encoder", "compute_embeddings"]
