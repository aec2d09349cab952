"""The StarCraft Multi-Agent Challenge (Samvelyan et al. 2019)."""
