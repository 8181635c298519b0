"""What every exam is made of: grids, the dB scale, psychometric functions, fields and the strategy protocols."""
