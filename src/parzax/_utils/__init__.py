"""What every layer uses: arrays, checks, compilation, root finding, limits and files."""
