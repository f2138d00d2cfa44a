"""The runtime: a frozen program, a pure superstep, and two drivers that do the waiting."""
