"""The automatic density: Gaussian mixtures and point masses, stacked by held-out likelihood."""
