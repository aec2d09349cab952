"""Configuration: gin files and Python values become one checked `Config` of plain values."""
