"""Scripted baselines. They see only an agent's observations, and give its actions."""
